//! The dialect of each of a site's queues.

use std::collections::BTreeSet;
use std::env;

use smartgrid_dialects::{Cluster, Dialect, Options, QueryError, Shell, System};

use super::BatchSettings;
use super::queues::Sizes;
use crate::Error;

pub(super) struct Dialects {
    pub queues: Vec<Box<dyn Dialect>>,
    /// That of all of them together, if there are several.
    pub whole: Option<Box<dyn Dialect>>,
}

impl Dialects {
    pub(super) fn new(batch: &BatchSettings, user: &str) -> Result<Self, Error> {
        let invalid = |problem: String| Error::Batch(format!("{problem}, under [batch]"));
        let complete = |options: &Options| {
            let mut options = Options { user: user.into(), ..options.clone() };
            if batch.system == System::Slurm {
                take_defaults(&mut options, |name| env::var(name).ok().filter(|it| !it.is_empty()));
            }
            options
        };
        let all = Vec::from_iter(batch.queues.iter().map(|queue| complete(&queue.options)));
        let names = BTreeSet::from_iter(all.iter().map(|it| it.queue.as_deref()));
        if all.iter().any(|it| it.cluster() != all[0].cluster()) {
            return Err(invalid("all queues must be in one cluster".into()));
        } else if names.len() > 1 && names.contains(&None) {
            return Err(invalid("each of the `queues` needs its `queue`".into()));
        }
        let queue = names.into_iter().collect::<Option<Vec<_>>>().map(|names| names.join(","));
        let whole = (all.len() > 1).then(|| Options { queue, ..all[0].clone() });
        let dialect = |options| batch.system.dialect(options).map_err(|it| invalid(it.to_string()));
        let queues = all.into_iter().map(dialect).collect::<Result<_, _>>()?;
        Ok(Self { queues, whole: whole.map(dialect).transpose()? })
    }

    /// Each lists and cancels the jobs of all.
    pub(super) fn any(&self) -> &dyn Dialect {
        &*self.queues[0]
    }

    /// A queue whose machines are all down is still what it was `before`.
    pub(super) fn survey(
        &self,
        shell: &mut dyn Shell,
        batch: &BatchSettings,
        before: &Sizes,
    ) -> Result<Sizes, QueryError> {
        let mut survey = |dialect: &dyn Dialect, before: Option<&Cluster>| {
            dialect.survey(shell).map(|found| match before {
                Some(before) if found.cores == 0 => Cluster { free_cores: 0, ..before.clone() },
                _ => found,
            })
        };
        let mut queues = Vec::new();
        for (at, (dialect, queue)) in self.queues.iter().zip(&batch.queues).enumerate() {
            queues.push(queue.narrow(survey(&**dialect, before.queues.get(at))?));
        }
        let whole = self.whole.as_ref().map(|it| survey(&**it, Some(&before.whole))).transpose()?;
        Ok(Sizes { whole: whole.unwrap_or_else(|| queues[0].clone()), queues })
    }
}

/// Slurm's commands get none of the variables that steer them. Those by which people are told to
/// choose their account or partition count as settings instead, so that the queries follow them too.
fn take_defaults(options: &mut Options, variable: impl Fn(&str) -> Option<String>) {
    let named = [
        ("SBATCH_ACCOUNT", "--account"),
        ("SBATCH_PARTITION", "--partition"),
        ("SBATCH_QOS", "--qos"),
        ("SLURM_CLUSTERS", "--clusters"),
        ("SBATCH_CLUSTERS", "--clusters"),
    ];
    let defaults =
        named.into_iter().filter_map(|(name, flag)| Some(format!("{flag}={}", variable(name)?)));
    options.directives.splice(..0, defaults);
}
