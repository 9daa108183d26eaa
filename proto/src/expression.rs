//! ClassAd expressions about a site.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use smartgrid_classad::{Evaluator, Expr, SyntaxError, Target, Value};

use crate::text::serde_as_text_or;
use crate::{Advert, ParseError};

/// The most characters of an expression or a value that a message quotes.
const QUOTED_CHARS: usize = 160;
/// The most attributes whose values a message gives.
const QUOTED_ATTRIBUTES: usize = 3;

/// A ClassAd expression over a site's [GLUE attributes](crate::glue).
///
/// It is compared and encoded as its text, and its clones share one tree.
#[derive(Clone)]
pub struct Expression(Arc<Parsed>);

struct Parsed {
    text: Box<str>,
    tree: Expr,
}

impl Expression {
    /// Like [`FromStr`], but an error says what is wrong and where.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Ok(Self(Arc::new(Parsed { tree: text.parse()?, text: text.into() })))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// Unless it is true of a site: the part of it that is not, in words.
    pub(crate) fn check(&self, site: &Advert) -> Result<(), String> {
        let mut evaluator = Evaluator::new(site);
        for conjunct in self.0.tree.conjuncts() {
            let value = evaluator.evaluate(conjunct);
            let verdict = match value.truth() {
                Some(true) => continue,
                Some(false) => "is false",
                None if value == Value::Undefined => "is undefined",
                None if evaluator.is_exhausted() => "takes too much work to evaluate",
                None if value == Value::Error => "is an error",
                None => "is neither true nor false",
            };
            return Err(format!("{} {verdict}{}", quoted(conjunct), evidence(conjunct, site)));
        }
        Ok(())
    }

    /// What it makes of a site as a rank: the higher the better, and none if it is no number.
    /// A rank is finite, and `true` is 1.
    pub fn rank(&self, site: &Advert) -> Option<f64> {
        Evaluator::new(site).evaluate(&self.0.tree).number()
    }
}

/// The values of the attributes that an expression reads, in brackets.
fn evidence(expr: &Expr, site: &Advert) -> String {
    let mut names: Vec<&str> = Vec::new();
    for name in expr.target_attributes() {
        if names.len() < QUOTED_ATTRIBUTES && !names.iter().any(|it| it.eq_ignore_ascii_case(name))
        {
            names.push(name);
        }
    }
    let state = |&name: &&str| {
        let (value, name) = (site.attribute(name), quoted(&Expr::Name(name.to_owned())));
        match value {
            Value::Undefined => format!("it publishes no {name}"),
            value => format!("its {name} is {}", quoted(&value)),
        }
    };
    let stated = Vec::from_iter(names.iter().map(state)).join(", ");
    if stated.is_empty() { stated } else { format!(" ({stated})") }
}

fn quoted(whole: &impl fmt::Display) -> String {
    let whole = whole.to_string();
    let ellipsis = whole.chars().nth(QUOTED_CHARS).map(|_| '…');
    whole.chars().take(QUOTED_CHARS).chain(ellipsis).collect()
}

impl FromStr for Expression {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text).map_err(|_| ParseError::new(text, "a ClassAd expression of up to 4 KiB"))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.as_str()).finish()
    }
}

impl Ord for Expression {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Expression {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Expression {}

serde_as_text_or!(Expression, String, |this| this.as_str().to_owned(), |raw| raw.parse());

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec;
    use crate::glue::tests::site;

    fn check(text: &str) -> Result<(), String> {
        Expression::parse(text).unwrap().check(&site(&[]))
    }

    #[test]
    fn a_mismatch_names_the_first_conjunct_that_fails_and_the_sites_value() {
        assert_eq!(check(r#"other.GlueCEStateStatus == "production""#), Ok(()));
        assert_eq!(
            check("true && (other.GlueCEInfoTotalCPUs>=16 && false)").unwrap_err(),
            "other.GlueCEInfoTotalCPUs >= 16 is false (its GlueCEInfoTotalCPUs is 8)"
        );
        assert_eq!(
            check("other.Speed > 1 || other.speed < 0").unwrap_err(),
            "other.Speed > 1 || other.speed < 0 is undefined (it publishes no Speed)"
        );
    }

    #[test]
    fn only_a_number_is_a_rank() {
        let rank = |text| Expression::parse(text).unwrap().rank(&site(&[]));
        assert_eq!(rank("-other.GlueCEInfoTotalCPUs / 16.0"), Some(-0.5));
        assert_eq!(rank("other.Speed"), None);
        assert_eq!(rank("other.GlueCEName"), None);
    }

    #[test]
    fn it_travels_as_its_text_and_is_checked_on_arrival() {
        let expression = Expression::parse("a  >1").unwrap();
        assert_eq!(codec::encode(&expression), codec::encode("a  >1"));
        assert_eq!(codec::decode::<Expression>(&codec::encode("a  >1")).unwrap(), expression);
        assert!(codec::decode::<Expression>(&codec::encode("a >")).is_err());
    }
}
