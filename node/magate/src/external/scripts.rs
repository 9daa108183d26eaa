//! The operator's policy scripts, and what happens when one fails.

use std::sync::{Arc, Mutex, PoisonError};

use smartgrid_datastore::meet::{OwnAdvert, Sites};
use smartgrid_proto::message::Refusal;
use smartgrid_proto::{Needs, PublicKey, SiteId};
use smartgrid_script::{Admission, Offer, ScriptError, Verdict};
use tracing::warn;

use crate::context::Context;

/// A policy script, as it was loaded. One that could not be fails whenever it is consulted.
#[derive(Debug, Clone)]
pub struct Scripted<T> {
    name: String,
    script: Result<T, String>,
    /// How often it has failed, and how the last time. Questions such as `explain` count too.
    failures: Arc<Mutex<Option<(u64, String)>>>,
}

/// How a policy script is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScriptHealth {
    /// Its file.
    pub name: String,
    /// Why it could not be loaded.
    pub fault: Option<String>,
    /// How many of its runs have failed since it was loaded, and how the last of them did.
    pub failures: Option<(u64, String)>,
}

/// Two are equal if they come from one loading.
impl<T> PartialEq for Scripted<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.failures, &other.failures)
    }
}

impl<T> Scripted<T> {
    /// The script of this name, or why there is none.
    pub fn new(name: String, script: Result<T, String>) -> Self {
        Self { name, script, failures: Arc::default() }
    }

    /// How it is doing.
    pub fn health(&self) -> ScriptHealth {
        let failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner).clone();
        ScriptHealth {
            name: self.name.clone(),
            fault: self.script.as_ref().err().cloned(),
            failures,
        }
    }

    /// Logs the first failure of a run, and then each that doubles their number.
    pub(crate) fn consult<R>(
        &self,
        run: impl FnOnce(&T) -> Result<R, ScriptError>,
    ) -> Result<R, String> {
        run(self.script.as_ref()?).map_err(|error| {
            let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
            let count = failures.as_ref().map_or(1, |(count, _)| count + 1);
            if count.is_power_of_two() {
                warn!(script = self.name, %error, failures = count, "a policy script has failed");
            }
            failures.insert((count, error.to_string())).1.clone()
        })
    }
}

/// Puts another home's offer to the admission script, if there is one.
pub(crate) fn admit(
    cx: &Context,
    (home, user): (SiteId, Option<PublicKey>),
    needs: &Needs,
    waiting: u64,
) -> Result<(), Refusal> {
    let Some(script) = cx.settings.policy.script.as_ref().filter(|_| !cx.is_ours(home)) else {
        return Ok(());
    };
    let known = cx.store.row::<Sites>(&home).zip(cx.store.row::<OwnAdvert>(&()));
    let (guest, here) = known.ok_or(Refusal::Unwelcome)?;
    let offer = Offer { home, name: guest.advert.name(), user, needs, waiting };
    match script.consult(|it: &Admission| it.judge(offer, here)) {
        Ok(Verdict::Accept) => Ok(()),
        Ok(Verdict::Decline(reason)) => Err(Refusal::Script(reason)),
        // The fault may quote the script, which is no business of a guest's.
        Err(_) => Err(Refusal::Script("the script fails, as `doctor` there shows".to_owned())),
    }
}
