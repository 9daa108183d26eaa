//! `[priority]`: how the site sorts what waits into classes.

use std::error::Error;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use smartgrid_magate::{Classes, Measure, Priorities, Target, Thresholds};
use smartgrid_proto::Span;

use super::Share;

type Problem = Box<dyn Error>;

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Section")]
pub(crate) struct Priority(pub(crate) Priorities);

/// Each value is checked as it is read where it can be, so that an error names its line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    #[serde(default, deserialize_with = "measure")]
    measure: Option<Measure>,
    #[serde(default, deserialize_with = "shares")]
    shares: Option<Target>,
    window: Option<usize>,
    tolerance: Option<Share>,
    #[serde(default, deserialize_with = "thresholds")]
    thresholds: Option<Thresholds>,
    ageing: Option<Span>,
}

impl TryFrom<Section> for Priority {
    type Error = Problem;

    fn try_from(section: Section) -> Result<Self, Problem> {
        let Section { measure, shares, window, tolerance, thresholds, ageing } = section;
        let classes = match thresholds {
            Some(_) if shares.is_some() || window.is_some() || tolerance.is_some() => {
                return Err("fixed `thresholds` take no `shares`, `window` or `tolerance`".into());
            }
            Some(thresholds) => Classes::Fixed(thresholds),
            None => {
                let mut target = shares.unwrap_or_default();
                if let Some(window) = window {
                    target = target.with_window(window)?;
                }
                if let Some(Share(percent)) = tolerance {
                    target = target.with_tolerance(f64::from(percent) / 100.0)?;
                }
                Classes::Tuned(target)
            }
        };
        let defaults = Priorities::default();
        let ageing = ageing.map_or(defaults.ageing, Span::duration);
        if ageing.is_zero() {
            return Err("`ageing` must be above 0; to do without classes, set shares = [1]".into());
        }
        Ok(Self(Priorities { measure: measure.unwrap_or(defaults.measure), classes, ageing }))
    }
}

fn measure<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Measure>, D::Error> {
    String::deserialize(from)?.parse().map(Some).map_err(D::Error::custom)
}

fn shares<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Target>, D::Error> {
    let shares: Option<Vec<f64>> = Vec::deserialize(from)?.iter().map(number).collect();
    let shares = shares.ok_or(D::Error::custom("shares are bare numbers, as in [20, 60, 20]"))?;
    Target::new(&shares).map(Some).map_err(D::Error::custom)
}

fn thresholds<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Thresholds>, D::Error> {
    let values: Result<_, _> = Vec::deserialize(from)?.iter().map(threshold).collect();
    Thresholds::new(values.map_err(D::Error::custom)?).map(Some).map_err(D::Error::custom)
}

fn threshold(value: &toml::Value) -> Result<f64, Problem> {
    let number = match value.as_str() {
        Some(text) => text.parse::<Measure>()?.constant(),
        None => number(value),
    };
    Ok(number.ok_or(r#"a threshold is a number, or a constant such as "-1h" or "4G""#)?)
}

fn number(value: &toml::Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn read(lines: &str) -> Result<Priorities, String> {
        let config = smartgrid_formats::read_toml(format!("[priority]\n{lines}").as_bytes());
        config.map(|it: Config| it.priority.0).map_err(|error| error.to_string())
    }

    #[test]
    fn the_template_shows_the_defaults() {
        let template = include_str!("../config.template.toml");
        let section = template.split("\n[priority]\n").nth(1).unwrap().split("\n\n").next();
        let settings = section.unwrap().lines().map(|line| &line[2..]);
        let (fixed, tuned): (Vec<_>, Vec<_>) =
            settings.filter(|it| it.contains(" = ")).partition(|it| it.starts_with("thresholds"));
        assert_eq!((tuned.len(), read(&tuned.join("\n"))), (5, Ok(Priorities::default())));
        let thresholds = Thresholds::new(vec![-86_400.0, -3600.0]).unwrap();
        assert_eq!(read(fixed[0]).unwrap().classes, Classes::Fixed(thresholds));
    }

    #[test]
    fn a_bad_value_is_explained() {
        for (lines, says) in [
            ("measure = '-time * coers'", "character 9 of the expression: `coers`"),
            ("shares = []", "from 1 to 255 classes"),
            ("shares = [1, 0]", "above 0"),
            ("shares = [1, nan]", "above 0"),
            ("shares = ['20%', '80%']", "bare numbers"),
            ("window = 0", "from 1 to 10000"),
            ("tolerance = 0.02", "100%"),
            ("thresholds = [2, 1]", "higher than the one before"),
            ("thresholds = [inf]", "finite"),
            ("thresholds = ['time']", "a constant"),
            ("thresholds = [1]\nshares = [1, 1]", "take no `shares`"),
            ("ageing = '0s'", "above 0"),
            ("aging = '1h'", "aging"),
        ] {
            let error = read(lines).unwrap_err();
            assert!(error.contains(says), "{lines}: {error}");
        }
    }
}
