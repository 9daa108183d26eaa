//! An operator's scripts: one ranks the sites for this home's tasks, and one answers other homes'
//! offers.

use rhai::{Dynamic, Map};
use smartgrid_proto::{Advert, Needs, PublicKey, Signed, SiteId, SiteName};

use crate::compile::{EntryPoint, compile};
use crate::engine::Script;
use crate::error::{Fallible, one_short_line};
use crate::library::number;
use crate::limits::{POLICY_OPERATIONS, RANKING_OPERATIONS};
use crate::meter::paid;
use crate::site::{seconds, site, texts_by_name, whole};
use crate::{ScriptError, ant};

const RANK: EntryPoint =
    EntryPoint { name: "rank", parameters: &["site", "task", "learned"], is_required: true };
const ADMIT: EntryPoint =
    EntryPoint { name: "admit", parameters: &["offer", "site"], is_required: true };

/// Compiles a script for whichever of the two uses it has a function.
pub fn check_policy(source: &str) -> Result<(Option<Ranking>, Option<Admission>), ScriptError> {
    let optional = [RANK, ADMIT].map(|entry| EntryPoint { is_required: false, ..entry });
    let script = compile(source, &optional, &ant::FUNCTIONS)?;
    let with = |entry: EntryPoint| script.defines(entry.name).then(|| script.clone());
    match (with(RANK).map(Ranking), with(ADMIT).map(Admission)) {
        (None, None) => Err(ScriptError::new(format!("the script has neither {RANK} nor {ADMIT}"))),
        found => Ok(found),
    }
}

/// A script that scores sites.
#[derive(Debug, Clone)]
pub struct Ranking(Script);

/// What a home knows of a site besides its advert.
#[derive(Debug, Clone, Copy, Default)]
pub struct Learned {
    /// From 0 to 1, by the job's weights.
    pub fitness: f64,
    /// How many of the home's attempts have ended there.
    pub attempts: u64,
    /// Whether it is the home itself.
    pub is_home: bool,
}

impl Ranking {
    /// Compiles a script that has `fn rank(site, task, learned)`.
    pub fn compile(source: &str) -> Result<Self, ScriptError> {
        compile(source, &[RANK], &ant::FUNCTIONS).map(Self)
    }

    /// Each site's score for such a task. One failure spoils them all.
    pub fn scores<'a>(
        &self,
        needs: &Needs,
        sites: impl Iterator<Item = (&'a Signed<Advert>, Learned)>,
    ) -> Result<Vec<f64>, ScriptError> {
        let (task, mut spent) = (task(needs), 0);
        let score = |(advert, it): (_, Learned)| {
            let learned = map([
                ("fitness", it.fitness.into()),
                ("attempts", whole(it.attempts)),
                ("home", it.is_home.into()),
            ]);
            let arguments = || Ok(vec![site(advert), paid(task.clone())?, learned]);
            let (score, operations) = self.0.call(RANK.name, POLICY_OPERATIONS, arguments, score);
            spent += operations;
            if spent > RANKING_OPERATIONS {
                let limit = format!("more than {RANKING_OPERATIONS} operations");
                return Err(ScriptError::new(format!("ranking all the sites takes {limit}")));
            }
            score
        };
        sites.map(score).collect()
    }
}

fn score(value: Dynamic) -> Fallible<f64> {
    // Adding zero makes one score of 0 and -0.
    let score = number(&value).filter(|it| it.is_finite()).map(|it| it + 0.0);
    score.ok_or_else(|| format!("`rank` gives {}, not a finite number", kind(&value)).into())
}

/// A script that accepts and declines offers.
#[derive(Debug, Clone)]
pub struct Admission(Script);

/// What another home asks for.
#[derive(Debug, Clone, Copy)]
pub struct Offer<'a> {
    /// That home.
    pub home: SiteId,
    /// Its name.
    pub name: &'a SiteName,
    /// The key of the tasks' owner.
    pub user: Option<PublicKey>,
    /// What each task needs.
    pub needs: &'a Needs,
    /// How many wait.
    pub waiting: u64,
}

/// What a script makes of an [`Offer`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The script has nothing against it.
    Accept,
    /// The script declines it, for this reason.
    Decline(String),
}

impl Admission {
    /// Compiles a script that has `fn admit(offer, site)`.
    pub fn compile(source: &str) -> Result<Self, ScriptError> {
        compile(source, &[ADMIT], &ant::FUNCTIONS).map(Self)
    }

    /// Judges an offer to the site with this advert.
    pub fn judge(&self, offer: Offer, here: &Signed<Advert>) -> Result<Verdict, ScriptError> {
        let offer = map([
            ("home", offer.name.as_str().into()),
            ("home_id", offer.home.to_string().into()),
            ("user", offer.user.map(|key| key.to_string().into()).unwrap_or_default()),
            ("waiting", whole(offer.waiting)),
            ("task", task(offer.needs)),
        ]);
        self.0.call(ADMIT.name, POLICY_OPERATIONS, || Ok(vec![offer, site(here)]), verdict).0
    }
}

fn verdict(value: Dynamic) -> Fallible<Verdict> {
    match value.as_bool() {
        Ok(true) => Ok(Verdict::Accept),
        Ok(false) => Ok(Verdict::Decline("it gives no reason".to_owned())),
        Err(_) if value.is_string() => Ok(Verdict::Decline(one_short_line(&value.to_string()))),
        Err(_) => Err(format!("`admit` gives {}, not true, false or a text", kind(&value)).into()),
    }
}

fn task(needs: &Needs) -> Dynamic {
    let text = |text: Option<String>| text.map(Dynamic::from).unwrap_or_default();
    map([
        ("cores", whole(needs.cores)),
        ("memory", whole(needs.memory.0)),
        ("disk", whole(needs.disk.0)),
        ("gpus", whole(needs.gpus)),
        ("time", needs.time.map(seconds).unwrap_or_default()),
        ("network", needs.network.into()),
        ("require", texts_by_name(&needs.require)),
        ("image", text(needs.image.as_ref().map(ToString::to_string))),
        ("app", text(needs.app.clone())),
    ])
}

fn map<const N: usize>(fields: [(&str, Dynamic); N]) -> Dynamic {
    Map::from_iter(fields.map(|(name, value)| (name.into(), value))).into()
}

fn kind(value: &Dynamic) -> String {
    match value {
        _ if value.is_unit() => "nothing".to_owned(),
        _ if value.is_string() => "a text".to_owned(),
        _ if value.is_bool() || number(value).is_some() => value.to_string(),
        _ => "another kind of value".to_owned(),
    }
}
