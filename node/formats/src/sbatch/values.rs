//! Slurm's ways to write times, sizes and GPUs. An error is what was expected.

use smartgrid_proto::Span;

type Result<T> = std::result::Result<T, &'static str>;

fn number(text: &str) -> Option<u64> {
    text.bytes().all(|it| it.is_ascii_digit()).then(|| text.parse::<u32>().ok())?.map(u64::from)
}

pub(super) fn count(text: &str) -> Result<u32> {
    text.parse().ok().filter(|&count| count > 0).ok_or("a whole number from 1")
}

/// A time limit, which Slurm rounds up to whole minutes. `None` is no limit.
pub(super) fn time(text: &str) -> Result<Option<Span>> {
    const EXPECTED: &str =
        "MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]";
    if matches!(text.to_lowercase().as_str(), "-1" | "infinite" | "unlimited") {
        return Ok(None);
    }
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, it)| (Some(days), it));
    let parts: Option<Vec<u64>> = days.into_iter().chain(clock.split(':')).map(number).collect();
    let parts = parts.ok_or(EXPECTED)?;
    let units: &[u64] = match (days, parts.len()) {
        (Some(_), ..=4) => &[86_400, 3600, 60, 1],
        (None, 3) => &[3600, 60, 1],
        (None, ..=2) => &[60, 1],
        _ => return Err(EXPECTED),
    };
    let seconds: u64 = parts.iter().zip(units).map(|(part, unit)| part * unit).sum();
    Ok((seconds > 0).then(|| Span::from_secs(seconds.next_multiple_of(60))))
}

/// A size, which Slurm rounds up to whole mebibytes.
pub(super) fn mebibytes(text: &str) -> Result<u64> {
    const EXPECTED: &str = "a whole number with K, M, G or T, such as 1500M";
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let amount = number(digits).ok_or(EXPECTED)?;
    match unit.to_lowercase().as_str() {
        "k" | "kb" | "kib" => Ok(amount.div_ceil(1024)),
        "" | "m" | "mb" | "mib" => Ok(amount),
        "g" | "gb" | "gib" => Ok(amount << 10),
        "t" | "tb" | "tib" => Ok(amount << 20),
        _ => Err(EXPECTED),
    }
}

/// `COUNT`, `TYPE:COUNT` or `TYPE`, as a count and whether a type is named.
pub(super) fn gpus(text: &str) -> Result<(u32, bool)> {
    let last = text.rsplit(':').next().unwrap_or_default();
    match last.parse() {
        Ok(count) => Ok((count, text.contains(':'))),
        Err(_) if text.contains(':') || text.is_empty() => Err("a number of GPUs, or TYPE:NUMBER"),
        Err(_) => Ok((1, true)),
    }
}
