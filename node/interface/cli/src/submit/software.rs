//! `--pip` and `--conda`: preparing each step's software on this machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use smartgrid_api::FailureNote;
use smartgrid_formats::Sent;
use smartgrid_proto::{Job, StepId};
use smartgrid_software::{Bundle, Error, Source, Submitter};
use smartgrid_staging::{LocalFolder, Staging};

use crate::{Failure, Result, note};

/// The software that a job's steps ask for.
pub(crate) struct Software {
    /// The directory that its paths start from.
    base: PathBuf,
    steps: BTreeMap<Source, Vec<StepId>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let failure = Self::bad_input(&error);
        error.hint().into_iter().fold(failure, Self::hint)
    }
}

impl Software {
    pub(crate) fn of(job: &Job, sent: &[Sent], base: &LocalFolder) -> Result<Self> {
        let mut steps = BTreeMap::<Source, Vec<StepId>>::new();
        for (id, (step, Sent { pip, conda, .. })) in job.steps.iter().zip(sent).enumerate() {
            let Some(action) = step.action().filter(|_| pip.is_some() || conda.is_some()) else {
                continue;
            };
            if action.needs.image.is_some() {
                return Err(Failure::bad_input("`pip` and `conda` do not go with an `image`")
                    .hint("install the packages in the image, or leave the image out"));
            }
            steps.entry(Source { pip: pip.clone(), conda: conda.clone() }).or_default().push(id);
        }
        Ok(Self { base: base.0.clone(), steps })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Resolves and downloads what the cache lacks, and gives each step its bundle. The bundles'
    /// files stay for as long as the result does. It blocks.
    pub(crate) fn add_to(
        &self,
        job: &mut Job,
        staging: &mut Staging<LocalFolder>,
    ) -> Result<Vec<Bundle>> {
        let add = |(source, steps): (&Source, &Vec<StepId>)| {
            let mut is_new = false;
            let bundle =
                smartgrid_software::prepare(source, &Submitter::new(&self.base), &mut |line| {
                    is_new = true;
                    note(line);
                })?;
            if is_new {
                note(&bundle.summary);
            }
            staging.add_software(&LocalFolder(PathBuf::new()), &bundle.directory, steps)?;
            for &step in steps {
                let Some(action) = job.steps[step].action_mut() else { continue };
                action.needs.require.extend(bundle.platform.labels());
            }
            Ok(bundle)
        };
        self.steps.iter().map(add).collect()
    }

    /// As [`Software::add_to`], for those that the cache has. Of the others it gives a warning.
    pub(crate) fn add_prepared(
        mut self,
        job: &mut Job,
        staging: &mut Staging<LocalFolder>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let submitter = Submitter::new(&self.base);
        self.steps.retain(|source, _| {
            let checked = smartgrid_software::check(source, &submitter);
            match &checked {
                Ok(Some(_)) => {}
                Ok(None) => {
                    note("its packages are resolved at submission, so their size is not known yet")
                }
                Err(error) => warnings.push(error.to_string()),
            }
            matches!(checked, Ok(Some(_)))
        });
        self.add_to(job, staging).map(drop)
    }
}

/// The option that gives a failed task what it lacked, if an environment here has that.
pub(crate) fn hint(failure: &FailureNote) -> Option<String> {
    use smartgrid_software::Failure::{NoProgram, Stderr};
    let program = failure.missing_program.as_deref().map(NoProgram);
    let lack = program.or(failure.stderr_tail.as_deref().map(Stderr))?;
    let option = smartgrid_software::hint(lack, &Submitter::new(".".as_ref()))?;
    Some(format!("an environment here has what the task lacks; to bring it along, add {option}"))
}
