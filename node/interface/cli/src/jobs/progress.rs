//! Showing progress while waiting for a job: a live bar on a terminal, and plain lines elsewhere.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use smartgrid_api::{ExplanationView, JobView, SiteCounts, TaskCounts};
use smartgrid_proto::Span;

use crate::{Client, JobRef, Result, note, warn};

/// How often the job is looked at for the bar.
const REDRAW: Duration = Duration::from_millis(200);
/// When the first plain line is printed. The pauses then double, up to [`LONGEST_PAUSE`].
const FIRST_LINE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How many of the latest changes the rate is measured over, however long they took.
const SAMPLES: usize = 100;
/// When a job in which nothing runs is first asked why. The pauses then double.
const STALLED_AFTER: Duration = Duration::from_secs(2);
const SHOWN_SITES: usize = 8;

/// How a job stands once it has ended, or once the timeout has passed.
pub(crate) async fn watch(
    client: &Client,
    first: JobView,
    timeout: Option<Duration>,
) -> Result<JobView> {
    if first.ended {
        return Ok(first);
    }
    let job = first.id;
    let (began, on_terminal) = (Instant::now(), io::stderr().is_terminal());
    let (mut meter, mut bar) = (RateMeter::default(), None);
    let (mut next_line, mut next_explanation) = (FIRST_LINE, Some(STALLED_AFTER));
    meter.record(Duration::ZERO, done(first.tasks));
    loop {
        let pause = if on_terminal { REDRAW } else { FIRST_LINE };
        let left = timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(began.elapsed()));
        let status = client.wait(job, Some(pause.min(left))).await?;
        let now = began.elapsed();
        meter.record(now, done(status.tasks));
        let [summary, sites] = [summary(&status, meter.rate(now)), by_site(&status.sites)];
        let is_last = status.ended || left <= pause;
        if on_terminal && !is_last {
            let bar = bar.get_or_insert_with(new_bar);
            bar.set_length(status.planned.unwrap_or(status.tasks.total));
            bar.set_position(done(status.tasks));
            bar.set_prefix(summary.clone());
            bar.set_message(sites.clone());
        }
        let was_shown = bar.is_some() || next_line > FIRST_LINE;
        if (!on_terminal && !is_last && now >= next_line) || (status.ended && was_shown) {
            drop(bar.take());
            note(if sites.is_empty() { summary } else { format!("{summary}; {sites}") });
            next_line = now + now.min(LONGEST_PAUSE);
        }
        if is_last {
            return Ok(status);
        }
        if status.tasks.running == 0 && next_explanation.is_some_and(|due| now >= due) {
            let explained = client.get_job(JobRef::Id(job), "/explanation?failures=false").await;
            let waits = explained.map(|it: ExplanationView| it.waits).unwrap_or_default();
            let unsatisfiable = waits.into_iter().find(|wait| wait.unsatisfiable);
            next_explanation = unsatisfiable.is_none().then_some(now + now.min(LONGEST_PAUSE));
            if let Some(wait) = unsatisfiable {
                drop(bar.take());
                warn(format!("{}; `smartgrid explain {job}` says more", wait.reason));
            }
        }
    }
}

fn new_bar() -> ProgressBar {
    let style =
        ProgressStyle::with_template("{bar:24} {prefix}\n{wide_msg}").expect("it is well formed");
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

fn done(tasks: TaskCounts) -> u64 {
    tasks.total.saturating_sub(tasks.waiting + tasks.running)
}

/// Measures how fast tasks end.
#[derive(Default)]
struct RateMeter(VecDeque<(Duration, u64)>);

impl RateMeter {
    fn record(&mut self, now: Duration, done: u64) {
        if self.0.back().is_none_or(|&(_, last)| last != done) {
            self.0.push_back((now, done));
        }
        if self.0.len() > SAMPLES {
            self.0.pop_front();
        }
    }

    /// In tasks a second, once one has been seen to end.
    fn rate(&self, now: Duration) -> Option<f64> {
        let (&(since, first), &(_, last)) = self.0.front().zip(self.0.back())?;
        (last > first).then(|| (last - first) as f64 / (now - since).as_secs_f64().max(0.001))
    }
}

fn summary(JobView { tasks, planned, ended, .. }: &JobView, rate: Option<f64>) -> String {
    let planned = if *ended { Some(tasks.total) } else { *planned };
    let (done, growing) = (done(*tasks), if planned.is_some() { "" } else { "+" });
    let mut parts = vec![format!("{done}/{}{growing} done", planned.unwrap_or(tasks.total))];
    let states = [
        (tasks.running, "running"),
        (tasks.failed + tasks.lost, "failed"),
        (tasks.skipped, "skipped"),
    ];
    parts.extend(
        states.iter().filter(|it| it.0 > 0).map(|(count, state)| format!("{count} {state}")),
    );
    if let Some(rate) = rate {
        let units = [(rate, "s"), (rate * 60.0, "min")];
        let (per, unit) = units.into_iter().find(|it| it.0 >= 1.0).unwrap_or((rate * 3600.0, "h"));
        parts.push(format!("{per:.*} tasks/{unit}", usize::from(per < 10.0)));
        let left = planned.filter(|_| !ended).map(|all| all.saturating_sub(done) as f64 / rate);
        parts.extend(left.map(|seconds| format!("{} left", roughly(seconds))));
    }
    parts.join(", ")
}

fn roughly(seconds: f64) -> Span {
    let unit = match seconds {
        ..=600.0 => 1,
        ..=86_400.0 => 60,
        _ => 3600,
    };
    Span::from_secs((seconds.min(1e9) as u64).div_ceil(unit).max(1) * unit)
}

fn by_site(sites: &[SiteCounts]) -> String {
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|site| Reverse(site.running + site.succeeded + site.failed));
    let more =
        sites.len().checked_sub(SHOWN_SITES + 1).map(|more| format!("{} more sites", more + 1));
    sites.truncate(SHOWN_SITES);
    sites.sort_by_key(|site| &site.name);
    let one = |site: &SiteCounts| match (site.succeeded + site.failed, site.running) {
        (done, 0) => format!("{} {done}", site.name),
        (done, running) => format!("{} {done} (+{running})", site.name),
    };
    Vec::from_iter(sites.into_iter().map(one).chain(more)).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_rate_where_the_end_is_known() {
        let mut meter = RateMeter::default();
        meter.record(Duration::ZERO, 10);
        assert_eq!(meter.rate(Duration::from_secs(5)), None);
        meter.record(Duration::from_secs(40), 30);
        let mut job: JobView = serde_json::from_value(serde_json::json!({
            "id": "k3f9x2ab-1", "state": "running", "ended": false, "submitted": "", "sites": [],
            "planned": 100,
            "tasks": { "total": 40, "waiting": 8, "running": 2, "succeeded": 29, "failed": 1, "cancelled": 0, "lost": 0, "skipped": 0 },
        }))
        .unwrap();
        let rate = meter.rate(Duration::from_secs(40));
        assert_eq!(
            summary(&job, rate),
            "30/100 done, 2 running, 1 failed, 30 tasks/min, 2m 20s left"
        );
        job.planned = None;
        assert_eq!(summary(&job, rate), "30/40+ done, 2 running, 1 failed, 30 tasks/min");
    }
}
