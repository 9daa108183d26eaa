//! The ways in which degrees are combined and modified, and their names in each dialect.

/// An `AND` together with the `OR` that De Morgan's law pairs it with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Norm {
    #[default]
    Extreme,
    Algebraic,
    Bounded,
    Drastic,
    Einstein,
    Hamacher,
    Nilpotent,
}

impl Norm {
    pub(crate) const AND_NAMES: &[(&str, Self)] = &[
        ("MIN", Self::Extreme),
        ("PROD", Self::Algebraic),
        ("BDIF", Self::Bounded),
        ("DMIN", Self::Drastic),
        ("DPROD", Self::Drastic),
        ("EPROD", Self::Einstein),
        ("HAMACHER", Self::Hamacher),
        ("HPROD", Self::Hamacher),
        ("NIPMIN", Self::Nilpotent),
        ("NMIN", Self::Nilpotent),
    ];

    pub(crate) const OR_NAMES: &[(&str, Self)] = &[
        ("MAX", Self::Extreme),
        ("ASUM", Self::Algebraic),
        ("PROBOR", Self::Algebraic),
        ("BSUM", Self::Bounded),
        ("DMAX", Self::Drastic),
        ("DSUM", Self::Drastic),
        ("EINSTEIN", Self::Einstein),
        ("ESUM", Self::Einstein),
        ("HSUM", Self::Hamacher),
        ("NIPMAX", Self::Nilpotent),
        ("NMAX", Self::Nilpotent),
    ];

    pub(crate) fn and(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Extreme => a.min(b),
            // Every norm agrees here, and the formulas below would round or divide by zero.
            _ if a.min(b) <= 0.0 || a.max(b) >= 1.0 => a.min(b),
            Self::Algebraic => a * b,
            Self::Bounded => (a + b - 1.0).max(0.0),
            Self::Einstein => a * b / (2.0 - (a + b - a * b)),
            Self::Hamacher => a * b / (a + b - a * b),
            Self::Nilpotent if a + b > 1.0 => a.min(b),
            Self::Nilpotent | Self::Drastic => 0.0,
        }
    }

    /// `1 - and(1 - a, 1 - b)`, written out so that a tiny degree is not rounded away.
    pub(crate) fn or(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Extreme => a.max(b),
            _ if a.min(b) <= 0.0 || a.max(b) >= 1.0 => a.max(b),
            Self::Algebraic => a + b - a * b,
            Self::Bounded => a + b,
            Self::Einstein => (a + b) / (1.0 + a * b),
            Self::Hamacher => (a + b - 2.0 * a * b) / (1.0 - a * b),
            Self::Nilpotent if a + b < 1.0 => a.max(b),
            Self::Nilpotent | Self::Drastic => 1.0,
        }
        .min(1.0)
    }
}

/// How the conclusions about one output add up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Accumulation {
    Or(Norm),
    Sum,
}

impl Accumulation {
    pub(crate) fn names() -> Vec<(&'static str, Self)> {
        // The normalised sum divides the whole set by one number, which moves no centre or peak.
        let sums = ["NSUM", "SUM", "UnboundedSum"].map(|name| (name, Self::Sum));
        Norm::OR_NAMES.iter().map(|&(name, norm)| (name, Self::Or(norm))).chain(sums).collect()
    }

    pub(crate) fn add(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Or(norm) => norm.or(a, b),
            Self::Sum => a + b,
        }
    }
}

/// A word before a term that modifies its degree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hedge {
    Not,
    Very,
    Somewhat,
    Extremely,
    Seldom,
}

impl Hedge {
    pub(crate) const NAMES: &[(&str, Self)] = &[
        ("NOT", Self::Not),
        ("VERY", Self::Very),
        ("SOMEWHAT", Self::Somewhat),
        ("EXTREMELY", Self::Extremely),
        ("SELDOM", Self::Seldom),
    ];

    /// Applies hedges given in their written order, the one next to the term first.
    pub(crate) fn apply(hedges: &[Self], degree: f64) -> f64 {
        hedges.iter().rfold(degree.clamp(0.0, 1.0), |degree, hedge| match hedge {
            Self::Not => 1.0 - degree,
            Self::Very => degree * degree,
            Self::Somewhat => degree.sqrt(),
            Self::Extremely if degree <= 0.5 => 2.0 * degree * degree,
            Self::Extremely => 1.0 - 2.0 * (1.0 - degree).powi(2),
            Self::Seldom if degree <= 0.5 => (degree / 2.0).sqrt(),
            Self::Seldom => 1.0 - ((1.0 - degree) / 2.0).sqrt(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_or_is_the_dual_of_its_and() {
        let degrees = [0.0, 0.125, 0.5, 0.75, 1.0];
        for &(name, norm) in Norm::AND_NAMES {
            for (a, b) in degrees.into_iter().flat_map(|a| degrees.map(|b| (a, b))) {
                let dual = 1.0 - norm.and(1.0 - a, 1.0 - b);
                assert!((norm.or(a, b) - dual).abs() < 1e-12, "{name} of {a} and {b}");
            }
        }
    }
}
