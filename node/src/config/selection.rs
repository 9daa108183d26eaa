//! `[selection]`: how sites are chosen for this home's jobs, and what this site provides.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use smartgrid_cli::{Failure, read_text};
use smartgrid_features::Rules;
use smartgrid_magate::{SelectionPolicy, Sets};
use smartgrid_proto::{Features, Span, Strategy, Weights};
use smartgrid_script::Ranking;

use super::{Watched, scripts};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Selection {
    strategy: Option<Strategy>,
    weights: Option<Weights>,
    free_slots: Option<bool>,
    patience: Option<Span>,
    quality_set: Option<NonZeroUsize>,
    diversity_set: Option<usize>,
    vocabulary: Option<PathBuf>,
    rules: Option<PathBuf>,
    script: Option<PathBuf>,
    pub(crate) provides: Features,
    /// All of that but `provides`, once the files are read.
    #[serde(skip)]
    pub(crate) policy: SelectionPolicy,
}

impl Selection {
    /// Reads the files that the settings name, from the node's directory.
    pub(super) fn complete(
        &mut self,
        dir: &Path,
        watched: &mut Vec<Watched>,
    ) -> Result<(), Failure> {
        let Self { strategy, weights, free_slots, ref mut policy, .. } = *self;
        policy.method =
            policy.method.amended(smartgrid_proto::Selection { strategy, weights, free_slots });
        policy.patience = self.patience.map_or(policy.patience, Span::duration);
        policy.sets = Sets {
            quality: self.quality_set.map_or(policy.sets.quality, usize::from),
            diversity: self.diversity_set.unwrap_or(policy.sets.diversity),
        };
        if let Some(path) = &self.vocabulary {
            policy.vocabulary =
                read(&dir.join(path), |text| policy.vocabulary.extended(text))?.into();
        }
        if let Some(path) = &self.rules {
            let parse = |text: &str| {
                Rules::parse(text).and_then(|rules| rules.check(&policy.vocabulary).map(|()| rules))
            };
            policy.rules = read(&dir.join(path), parse)?.into();
        }
        policy.script =
            self.script.as_ref().map(|file| scripts::load(dir, file, Ranking::compile, watched));
        Ok(())
    }
}

fn read<T, E: Display>(path: &Path, parse: impl Fn(&str) -> Result<T, E>) -> Result<T, Failure> {
    parse(&read_text(path)?).map_err(|error| Failure::file("use", path, error))
}
