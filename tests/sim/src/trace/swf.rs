//! Reading the Standard Workload Format: a job a line, in 18 numeric fields.

use std::io::{BufRead, Read};
use std::time::Duration;

use smartgrid_proto::Span;

const FIELDS: usize = 18;
/// A longer line is no job's, and a file with one is no trace.
const MAX_LINE: u64 = 64 << 10;
const MAX_JOBS: usize = 5_000_000;
/// Ten years.
const MAX_SECONDS: f64 = 315_360_000.0;

/// One line of a trace, as far as the site model uses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct TraceJob {
    pub(super) number: i64,
    pub(super) submit: Duration,
    pub(super) run: Duration,
    /// The time that its user asked for, if the trace says.
    pub(super) requested: Option<Span>,
    pub(super) user: Option<i64>,
    /// The partition; -1 in a trace of a single site.
    pub(super) site: i64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}: {problem}")]
pub(super) struct Malformed {
    line: usize,
    problem: String,
}

/// The jobs with a positive run time, in the order of submission.
pub(super) fn read(mut trace: impl BufRead) -> Result<Vec<TraceJob>, Malformed> {
    let (mut jobs, mut bytes) = (Vec::new(), Vec::new());
    for line in 1.. {
        let malformed = |problem: String| Malformed { line, problem };
        bytes.clear();
        let length = trace.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes);
        match length.map_err(|error| malformed(error.to_string()))? as u64 {
            0 => break,
            MAX_LINE => return Err(malformed(format!("the line is longer than {MAX_LINE} bytes"))),
            _ => jobs.extend(parse(&String::from_utf8_lossy(&bytes)).map_err(malformed)?),
        }
        if jobs.len() > MAX_JOBS {
            return Err(malformed(format!("the trace has more than {MAX_JOBS} jobs")));
        }
    }
    jobs.sort_by_key(|job| job.submit);
    Ok(jobs)
}

fn parse(line: &str) -> Result<Option<TraceJob>, String> {
    if line.trim_end().contains('\r') {
        return Err("its lines end in a carriage return alone; save it with Unix line ends".into());
    }
    let data = line.split(';').next().unwrap_or_default();
    let fields: Vec<&str> = data.trim_start_matches('\u{feff}').split_whitespace().collect();
    match fields.len() {
        0 => return Ok(None),
        FIELDS => {}
        count => {
            return Err(format!(
                "a job has {FIELDS} fields separated by spaces, and this line has {count}"
            ));
        }
    }
    let mut numbers = [0.0; FIELDS];
    for (index, field) in fields.iter().enumerate() {
        let number = field.parse().ok().filter(|number: &f64| number.is_finite());
        numbers[index] = number.ok_or_else(|| {
            format!("field {} is {:?}, which is not a number", index + 1, clipped(field))
        })?;
    }
    let whole = |field: usize, name: &str| match numbers[field - 1] {
        number if number.fract() == 0.0 && number.abs() < 1e15 => Ok(number as i64),
        number => {
            Err(format!("the {name} (field {field}) is {number}, which is not a whole number"))
        }
    };
    let seconds = |field: usize, name: &str| match numbers[field - 1] {
        number @ 0.0..=MAX_SECONDS => Ok(Duration::from_secs_f64(number)),
        number => Err(format!(
            "the {name} (field {field}) is {number}, which is not from 0 to {MAX_SECONDS} seconds"
        )),
    };
    if numbers[3] <= 0.0 {
        return Ok(None);
    }
    Ok(Some(TraceJob {
        number: whole(1, "job number")?,
        submit: seconds(2, "submit time")?,
        run: seconds(4, "run time")?,
        requested: (numbers[8] > 0.0)
            .then(|| Span::from_secs(numbers[8].min(MAX_SECONDS).ceil() as u64)),
        user: Some(whole(12, "user")?).filter(|&user| user >= 0),
        site: whole(16, "partition")?,
    }))
}

fn clipped(field: &str) -> String {
    field.chars().take(30).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(number: &str, submit: &str, run: &str, site: &str) -> String {
        format!("{number} {submit} -1 {run} 1 -1 -1 -1 60 -1 1 1 1 -1 -1 {site} -1 -1\r\n")
    }

    #[test]
    fn comments_blank_lines_and_jobs_that_never_ran_are_passed_over() {
        let text = [
            "\u{feff}; Version: 2.2\n\n".into(),
            line("1", "9", "2.5", "3"),
            line("2", "0", "-1", "3"),
            line("3", "4", "7", "-1"),
        ];
        let job = |number, submit, run, site| TraceJob {
            number,
            submit: Duration::from_secs(submit),
            run: Duration::from_millis(run),
            requested: Some(Span::from_secs(60)),
            user: Some(1),
            site,
        };
        assert_eq!(
            read(text.concat().trim_end().as_bytes()),
            Ok(vec![job(3, 4, 7000, -1), job(1, 9, 2500, 3)])
        );
    }

    #[test]
    fn a_malformed_line_is_named() {
        for (bad, problem) in [
            ("1 2 3\n".into(), "this line has 3"),
            (line("1", "soon", "5", "1"), "field 2 is \"soon\""),
            (line("1", "0", "1,5", "1"), "field 4 is \"1,5\""),
            (line("1", "0", "NaN", "1"), "field 4"),
            (line("1", "-1", "5", "1"), "submit time"),
            (line("1", "0", "1e30", "1"), "run time"),
            (line("1", "0", "5", "1.5"), "partition"),
            ("; a\r1 2\r3".into(), "carriage return"),
            ("7".repeat(100_000), "longer than"),
        ] {
            let error = read(format!("; header\n{}{bad}", line("1", "0", "5", "1")).as_bytes())
                .unwrap_err();
            assert!(error.line == 3 && error.problem.contains(problem), "{error}");
        }
    }
}
