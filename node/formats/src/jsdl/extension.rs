//! Our own extension to `<Resources>`: the needs for which JSDL has no words.

use smartgrid_proto::{Needs, Span};

use super::element::Element;
use crate::xml::Tag;
use crate::{Builder, Result};

pub(crate) const NAMESPACE: &str = "urn:smartgrid:1";

/// The element that holds them all.
pub(super) const NEEDS: &str = "Needs";

const NAMES: &[&str] = &[
    "GPUCount",
    "WallTime",
    "Network",
    "Label",
    "Feature",
    "Behaviour",
    "Image",
    "Requirements",
    "Rank",
];

pub(super) fn read(section: Element, builder: &mut Builder) -> Result<()> {
    let children = section.children(NAMES, builder)?;
    let needs = &mut builder.action.needs;
    for &element in &children.list {
        let key = || {
            let name = element.attribute("name").map(str::to_owned);
            name.ok_or_else(|| element.error(format!(r#"{element} needs a name="…""#)))
        };
        let millis = || element.number().map(|it| Span::from_millis((it * 1000.0).round() as u64));
        let is_new = match element.name() {
            "GPUCount" => std::mem::replace(&mut needs.gpus, element.count()?) == 0,
            "WallTime" => needs.time.replace(millis()?).is_none(),
            "Network" => !std::mem::replace(&mut needs.network, element.flag()?),
            "Label" => needs.require.insert(key()?, element.text()?).is_none(),
            "Feature" => needs.features.entry(key()?).or_default().insert(element.text()?),
            "Behaviour" => needs.behaviour.insert(key()?, element.text()?).is_none(),
            "Image" => needs.image.replace(element.parse()?).is_none(),
            "Requirements" => needs.requirements.replace(element.parse()?).is_none(),
            "Rank" => needs.rank.replace(element.parse()?).is_none(),
            other => unreachable!("<{other}> is not among the names"),
        };
        if !is_new {
            return Err(element.error(format!("{element} sets what is set already")));
        }
    }
    builder.validate(section.offset())
}

/// The element for those of the needs that it can hold, if there are any.
pub(super) fn write(needs: &Needs) -> Option<Tag> {
    let named =
        |tag, (name, value): (&String, &String)| Tag::verbatim(tag, value).with("name", name);
    let features =
        needs.features.iter().flat_map(|(kind, words)| words.iter().map(move |it| (kind, it)));
    let mut all = Vec::new();
    all.extend((needs.gpus > 0).then(|| Tag::text("sg:GPUCount", needs.gpus)));
    all.extend(needs.time.map(|time| Tag::text("sg:WallTime", time.duration().as_secs_f64())));
    all.extend(needs.network.then(|| Tag::text("sg:Network", true)));
    all.extend(needs.require.iter().map(|pair| named("sg:Label", pair)));
    all.extend(features.map(|pair| named("sg:Feature", pair)));
    all.extend(needs.behaviour.iter().map(|pair| named("sg:Behaviour", pair)));
    all.extend(needs.image.iter().map(|image| Tag::text("sg:Image", image)));
    all.extend(needs.requirements.iter().map(|it| Tag::verbatim("sg:Requirements", it.as_str())));
    all.extend(needs.rank.iter().map(|it| Tag::verbatim("sg:Rank", it.as_str())));
    (!all.is_empty()).then(|| Tag::new("sg:Needs", all))
}
