//! Selection: which of the sites that can run a task should.
//!
//! The matchmaker's candidates are appraised by their adequacy for the application and by their
//! learned fitness (the Efficient Resources Selection model of Botón-Fernández et al., 2014).
//! Some are then held back, and the job's strategy puts the others in order.

mod appraisal;
mod experience;
mod record;
mod shortlist;
mod strategies;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use smartgrid_features::{FeatureError, Rules, Vocabulary};
use smartgrid_proto::{Advert, Job, Needs, Selection, Step, Strategy, Weights};
use smartgrid_script::Ranking;

pub use self::appraisal::{Appraisal, Reservation};
pub(crate) use self::appraisal::{Entrant, appraise};
pub(crate) use self::experience::{Experience, JobRecords};
pub(crate) use self::record::PAR;
pub use self::record::Record;
pub(crate) use self::shortlist::{Demand, GrantLimit, Pick, Shortlist, shortlist};
pub use self::strategies::Sets;
use super::scripts::Scripted;

/// How a home chooses sites for its jobs.
#[derive(Debug, Clone, PartialEq)]
pub struct SelectionPolicy {
    /// For the jobs that state none of their own.
    pub method: Method,
    /// The sizes of scatter search's sets.
    pub sets: Sets,
    /// How long tasks wait for the best sites before they take a slow or an inadequate one.
    pub patience: Duration,
    /// What the features of applications and the labels of sites mean.
    pub vocabulary: Arc<Vocabulary>,
    /// How well a site suits an application.
    pub rules: Arc<Rules>,
    /// Scores the sites by the operator's own rules.
    pub script: Option<Scripted<Ranking>>,
}

/// A job's [`Selection`], with nothing left open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are those of a `Selection`")]
pub struct Method {
    pub strategy: Strategy,
    pub weights: Weights,
    pub free_slots: bool,
}

impl Method {
    /// This one, but for what a job says.
    #[must_use]
    pub fn amended(self, by: Selection) -> Self {
        Self {
            strategy: by.strategy.unwrap_or(self.strategy),
            weights: by.weights.unwrap_or(self.weights),
            free_slots: by.free_slots.unwrap_or(self.free_slots),
        }
    }
}

impl Default for SelectionPolicy {
    fn default() -> Self {
        static BUILT_IN: LazyLock<(Arc<Vocabulary>, Arc<Rules>)> = LazyLock::new(Default::default);
        let ((vocabulary, rules), weights) = (BUILT_IN.clone(), Weights::default());
        Self {
            method: Method { strategy: Strategy::Neighbourhood, weights, free_slots: false },
            sets: Sets { quality: 6, diversity: 2 },
            patience: Duration::from_secs(60),
            vocabulary,
            rules,
            script: None,
        }
    }
}

impl SelectionPolicy {
    /// The job with its applications' features turned into needs, if it describes any.
    pub(crate) fn lower(&self, job: &Job) -> Result<Option<Job>, FeatureError> {
        let mut needs = job.steps.iter().filter_map(Step::action).map(|action| &action.needs);
        if needs.all(|it| it.features.is_empty() && it.behaviour.is_empty()) {
            return Ok(None);
        }
        let mut job = job.clone();
        for action in job.steps.iter_mut().filter_map(Step::action_mut) {
            self.vocabulary.lower(&mut action.needs)?;
        }
        Ok(Some(job))
    }

    fn adequacy(&self, needs: &Needs, site: &Advert) -> Option<u8> {
        let adequacy =
            || self.rules.adequacy(&self.vocabulary, needs, &site.capacity).round() as u8;
        (!needs.behaviour.is_empty()).then(adequacy)
    }
}
