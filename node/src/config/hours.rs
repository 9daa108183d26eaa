//! The hours of the week in which a site lends its cores.

use jiff::civil::DateTime;
use serde::Deserialize;

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY: i32 = 24 * 60;

/// Days, a time of day, or both, as in `Mon-Fri 18:00-08:00`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Hours {
    /// The first and the last day on which they begin, where Monday is 0.
    days: [i32; 2],
    /// The minute of the day at which they begin, and how many minutes they last.
    begin: i32,
    length: i32,
}

impl Hours {
    pub(crate) fn contain(self, time: DateTime) -> bool {
        let minute = i32::from(time.hour()) * 60 + i32::from(time.minute());
        let began_on =
            i32::from(time.weekday().to_monday_zero_offset()) - i32::from(minute < self.begin);
        let [first, last] = self.days;
        (minute - self.begin).rem_euclid(DAY) < self.length
            && (began_on - first).rem_euclid(7) <= (last - first).rem_euclid(7)
    }

    fn parse(text: &str) -> Option<Self> {
        let (days, times) =
            text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
        let days = match days.trim() {
            "" if !times.is_empty() => [0, 6],
            days => range(days, day)?,
        };
        let [begin, end] = if times.is_empty() { [0, DAY] } else { range(times, minute)? };
        let length = if begin <= end { end - begin } else { end - begin + DAY };
        (length > 0 && begin < DAY).then_some(Self { days, begin, length })
    }
}

/// `A-B`, or `A` for `A-A`.
fn range(text: &str, read: fn(&str) -> Option<i32>) -> Option<[i32; 2]> {
    let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
    Some([read(first.trim())?, read(last.trim())?])
}

fn day(word: &str) -> Option<i32> {
    let is_named = |day: &str| word.len() >= 3 && day.starts_with(&word.to_lowercase());
    (0..).zip(DAYS).find(|(_, day)| is_named(day)).map(|(number, _)| number)
}

fn minute(time: &str) -> Option<i32> {
    let (hour, minute) = time.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let [hour, minute] = [hour.parse::<u8>().ok()?, minute.parse().ok()?].map(i32::from);
    Some(hour * 60 + minute).filter(|&it| minute < 60 && it <= DAY)
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| {
            format!(r#"{text:?} is not like "18:00-08:00", "Sat-Sun" or "Mon-Fri 12:00-13:30""#)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each quarter of each day of a week, by its first minute.
    fn week(text: &str) -> String {
        let hours = Hours::parse(text).unwrap();
        let day = |day| {
            let is_lent = |hour| hours.contain(jiff::civil::date(2024, 1, day).at(hour, 0, 0, 0));
            String::from_iter([0, 6, 12, 18].map(|hour| if is_lent(hour) { 'x' } else { '.' }))
        };
        Vec::from_iter((1..=7).map(day)).join(" ")
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_begins() {
        assert_eq!(week("Mon-Fri 18:00-06:00"), "...x x..x x..x x..x x..x x... ....");
        assert_eq!(week("sunday 18:00 - 6:01"), "xx.. .... .... .... .... .... ...x");
        assert_eq!(week("Sat-Mon"), "xxxx .... .... .... .... xxxx xxxx");
        assert_eq!(week("12:00-24:00"), ["..xx"; 7].join(" "));
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for text in ["", "18:00", "6-8", "8:00-8:00", "6:00pm-8:00am", "25:00-1:00", "T", "Sat,Sun"]
        {
            assert_eq!(Hours::parse(text), None, "{text}");
        }
    }
}
