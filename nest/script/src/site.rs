//! A site as scripts see it.

use std::collections::BTreeMap;

use rhai::{Array, Dynamic, Engine, Map};
use smartgrid_proto::{Advert, Signed, Span};

use crate::meter::paid;

/// A signed advert, which a script can read and carry but not change. Two are equal if they are of
/// one site.
#[derive(Debug, Clone)]
pub(crate) struct Site(pub(crate) Signed<Advert>);

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        self.0.site() == other.0.site()
    }
}

type Reader = fn(&Advert) -> Dynamic;

const FIELDS: &[(&str, Reader)] = &[
    ("name", |it| it.name().as_str().into()),
    ("id", |it| it.site().to_string().into()),
    ("cores", |it| whole(it.capacity.cores)),
    ("memory", |it| whole(it.capacity.memory.0)),
    ("disk", |it| whole(it.capacity.disk.0)),
    ("gpus", |it| whole(it.capacity.gpus)),
    ("free_cores", |it| whole(it.load.free_cores)),
    ("free_memory", |it| whole(it.load.free_memory.0)),
    ("free_gpus", |it| whole(it.load.free_gpus)),
    ("running", |it| whole(it.load.running)),
    ("wait", |it| seconds(it.load.wait)),
    ("open", |it| (it.capacity.closed.is_none() && it.capacity.cores > 0).into()),
    ("labels", |it| texts_by_name(&it.capacity.labels)),
    ("software", |it| {
        let words = it.capacity.features.values().flatten().chain(&it.capacity.apps);
        Array::from_iter(words.map(|word| word.as_str().into())).into()
    }),
];

pub(crate) fn register(engine: &mut Engine) {
    engine
        .register_type_with_name::<Site>("site")
        .register_fn("==", |a: Site, b: Site| a == b)
        .register_fn("!=", |a: Site, b: Site| a != b)
        // Rhai's own answer for unlike types does not cover those of its host.
        .register_fn("==", |_: Site, (): ()| false)
        .register_fn("!=", |_: Site, (): ()| true)
        .register_fn("==", |(): (), _: Site| false)
        .register_fn("!=", |(): (), _: Site| true);
    for &(name, read) in FIELDS {
        engine.register_get(name, move |site: &mut Site| paid(read(&site.0)));
    }
}

pub(crate) fn site(advert: &Signed<Advert>) -> Dynamic {
    Dynamic::from(Site(advert.clone()))
}

pub(crate) fn whole(number: impl Into<u64>) -> Dynamic {
    i64::try_from(number.into()).unwrap_or(i64::MAX).into()
}

pub(crate) fn seconds(span: Span) -> Dynamic {
    span.duration().as_secs_f64().into()
}

pub(crate) fn texts_by_name(all: &BTreeMap<String, String>) -> Dynamic {
    Map::from_iter(all.iter().map(|(name, text)| (name.into(), text.as_str().into()))).into()
}
