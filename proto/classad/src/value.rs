//! What an expression evaluates to.

/// A value. `==` on this type is ClassAd's `=?=`: types and case count.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// What a missing attribute is. It spreads through all but the logical operators.
    Undefined,
    /// What a mismatch of types, a division by zero or an overflow is. It spreads likewise.
    Error,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A finite number.
    Real(f64),
    /// A string.
    Text(String),
    /// `{a, b}`.
    List(Vec<Value>),
    /// `[a = 1; b = 2]`.
    Record(Vec<(String, Value)>),
}

impl Value {
    /// What it is as a condition. As in HTCondor, a number other than zero is true.
    pub fn truth(&self) -> Option<bool> {
        self.number().map(|number| number != 0.0)
    }

    /// What it is as a number; `true` is 1.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Real(real) => Some(real),
            _ => self.whole().map(|whole| whole as f64),
        }
    }

    /// A string as it is, and a number or a boolean as it is written.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Bool(_) | Self::Int(_) | Self::Real(_) => Some(self.to_string()),
            _ => None,
        }
    }

    pub(crate) fn whole(&self) -> Option<i64> {
        match *self {
            Self::Bool(truth) => Some(truth.into()),
            Self::Int(whole) => Some(whole),
            _ => None,
        }
    }

    /// What a strict operation on these values is, if one of them is an error or undefined.
    pub(crate) fn propagate<'a>(
        values: impl IntoIterator<Item = &'a Self> + Clone,
    ) -> Option<Self> {
        [Self::Error, Self::Undefined]
            .into_iter()
            .find(|exception| values.clone().into_iter().any(|value| value == exception))
    }

    /// The steps that it takes to make it.
    pub(crate) fn weight(&self) -> usize {
        1 + match self {
            Self::Text(text) => text.len() / 16,
            Self::List(items) => items.iter().map(Self::weight).sum(),
            Self::Record(fields) => {
                fields.iter().map(|(name, value)| name.len() / 16 + value.weight()).sum()
            }
            _ => 0,
        }
    }
}

impl From<f64> for Value {
    fn from(real: f64) -> Self {
        if real.is_finite() { Self::Real(real) } else { Self::Error }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}
