//! Sizes, spans of time and points in time.

use std::ops::{Add, Sub};
use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::ParseError;
use crate::text::serde_as_text_or;

/// A number of bytes, written like `200M` or `1.5G`. Units are powers of 1,024.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 5] =
    [("T", 1 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10), ("B", 1)];

impl Size {
    /// The size in at most one decimal of the largest unit, for people; `Display` is exact.
    pub fn rounded(self) -> String {
        let (unit, scale) =
            UNITS.into_iter().find(|&(_, scale)| self.0 >= scale).unwrap_or(("B", 1));
        format!("{}{unit}", (self.0 as f64 / scale as f64 * 10.0).round() / 10.0)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = |&(_, scale): &(&str, u64)| self.0 >= scale && self.0.is_multiple_of(scale);
        let (unit, scale) = UNITS.into_iter().find(exact).unwrap_or(("B", 1));
        write!(f, "{}{unit}", self.0 / scale)
    }
}

impl FromStr for Size {
    type Err = ParseError;

    /// A bare number other than 0 is refused: it means bytes to some tools, megabytes to others.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let upper = text.trim().to_ascii_uppercase();
        let number = upper.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let written = &upper[number.len()..];
        let scale = UNITS.into_iter().find_map(|(unit, scale)| {
            matches!(written.strip_prefix(unit), Some("" | "B" | "IB")).then_some(scale)
        });
        let bytes = match (number.trim(), scale) {
            ("0", _) if written.is_empty() => Some(0),
            (number, Some(scale)) => scaled(number, scale),
            (_, None) => None,
        };
        bytes
            .map(Self)
            .ok_or_else(|| ParseError::new(text, "a size with a unit, such as 200M or 1.5G"))
    }
}

fn scaled(number: &str, scale: u64) -> Option<u64> {
    if let Ok(whole) = number.parse::<u64>() {
        return whole.checked_mul(scale);
    }
    let bytes = (number.parse::<f64>().ok()? * scale as f64).ceil();
    (0.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}

serde_as_text_or!(Size, u64, |size| size.0, |bytes| Ok(Size(bytes)));

/// A length of time in whole milliseconds, written like `30s`, `1h 30m` or `01:30:00`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(u64);

impl Span {
    /// A span, from milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// A span, from seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// The same length, to compute with.
    pub const fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.duration()).fmt(f)
    }
}

impl FromStr for Span {
    type Err = ParseError;

    /// A bare number other than 0 is refused: it means seconds to some tools, minutes to others.
    /// So is `M`, which means minutes to some and months to others.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            let expected = "clear: `M` is ambiguous; write `m` for minutes, or `months`";
            return Err(ParseError::new(text, expected));
        }
        let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|c| c.is_ascii_digit());
        let parts = Vec::from_iter(text.trim().split(['-', ':']));
        let signs = String::from_iter(text.matches(['-', ':']));
        let units: &[&str] = match signs.as_str() {
            "::" if parts[..2].iter().all(is_number) => &["h", "m", "s"],
            // Slurm's days-hours, days-hours:minutes and days-hours:minutes:seconds.
            "-" | "-:" | "-::" if parts.iter().all(is_number) => &["d", "h", "m", "s"],
            _ => &[],
        };
        let spelt = String::from_iter(parts.iter().zip(units).flat_map(|(&a, &b)| [a, b]));
        let duration = humantime::parse_duration(if units.is_empty() { text } else { &spelt });
        let expected = "a time with a unit, such as 30s, 10m, 2h, 01:30:00 or 1-12:00:00";
        duration.map(Self::from).map_err(|_| ParseError::new(text, expected))
    }
}

serde_as_text_or!(Span, u64, |span| span.0, |millis| Ok(Span(millis)));

/// A reading of one node's monotonic clock, counted from its start.
///
/// It cannot be serialised, because it means nothing to another node or after a restart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(Duration);

impl Time {
    /// When the node started.
    pub const START: Self = Self(Duration::ZERO);
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub for Time {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// A reading of some host's wall clock, in milliseconds since 1970.
///
/// It is shown to people, and compared only with readings of the same host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub u64);

impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        Self(Span::from(time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default()).0)
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Timestamp {
    /// Reads a time in UTC, such as `2027-01-31` or `2027-01-31 09:30:00`, or a span before this.
    pub fn parse_before(self, text: &str) -> Result<Self, ParseError> {
        let times = ["", ":00", " 00:00:00"].map(|rest| format!("{text}{rest}"));
        let time = times.iter().find_map(|time| humantime::parse_rfc3339_weak(time).ok());
        let ago = || Some(Self(self.0.saturating_sub(text.parse::<Span>().ok()?.0)));
        let expected = "a span such as 2h, or a time in UTC such as 2027-01-31 or 2027-01-31T09:30";
        time.map(Self::from).or_else(ago).ok_or_else(|| ParseError::new(text, expected))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// RFC 3339 ends with the year 9999.
        const LAST: u64 = 253_402_300_799_000;
        let time = std::time::UNIX_EPOCH + Duration::from_millis(self.0.min(LAST));
        humantime::format_rfc3339_seconds(time).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_write_them() {
        for text in ["1536M", "1536m", "1536 MB", "1536MiB", "1.5G", " 1.5 gb "] {
            assert_eq!(text.parse(), Ok(Size(1536 << 20)), "{text}");
        }
        for text in ["", "200", "M", "-1G", "1X", "1e99G", "nanG", "99999999999T"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_and_spans_survive_being_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let number = random.u64(..) >> random.u32(0..64);
            let size = Size(number << random.u32(0..40));
            assert_eq!(size.to_string().parse(), Ok(size));
            assert_eq!(Span(number).to_string().parse(), Ok(Span(number)));
        }
    }

    #[test]
    fn spans_need_a_unit_or_a_clock_face() {
        for text in ["90m", "1h 30m", "01:30:00", "5400s"] {
            assert_eq!(text.parse(), Ok(Span::from_secs(5400)), "{text}");
        }
        for text in ["", "30", "1:30", "soon", "-1h", "1-", "1-2h", "1:2-3", "1-2:3:4:5"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn days_come_before_a_dash_as_in_slurm() {
        for (text, hours) in [("1-00:00:00", 24), ("2-12", 60), ("0-01:60", 2)] {
            assert_eq!(text.parse(), Ok(Span::from_secs(hours * 3600)), "{text}");
        }
    }

    #[test]
    fn a_capital_m_is_neither_minutes_nor_months() {
        for text in ["30M", "1h 30M", "1h30M10s", "30 M"] {
            assert!(text.parse::<Span>().unwrap_err().to_string().contains("ambiguous"), "{text}");
        }
    }
}
