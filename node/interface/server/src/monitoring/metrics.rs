//! `/metrics`, in the text format of Prometheus. No label names a job, a user or another site, so
//! the number of series is fixed, and any token may read them.

use std::fmt::Display;
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use smartgrid_api::{SiteState, SiteView};
use smartgrid_magate::{Counters, Histogram, Metrics};
use smartgrid_proto::ClosedReason;

use super::loop_metrics::LoopCounts;
use crate::Result;
use crate::http::NodeState;

pub(crate) async fn metrics(node: NodeState) -> Result<impl IntoResponse> {
    let metrics = node.scheduler.metrics().await?;
    let sites = node.scheduler.site_views(node.network.revocations()).await?;
    let (name, version) = (&node.credentials.certificate().name, env!("CARGO_PKG_VERSION"));
    let mut page = MetricsText::default();
    page.gauge("node_info", "Which node this is.")
        .with(&[("site", name.as_str()), ("id", &node.id().to_string()), ("version", version)], 1);
    page.home(&metrics);
    page.history(&metrics.counters);
    page.site(&metrics, sites.iter().find(|site| site.id == node.id()).and_then(|it| it.closed));
    page.community(&sites, &node.loop_metrics.read());
    page.histogram("commit_seconds", "How long commits took.", &node.loop_metrics.read().commits);
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.text))
}

#[derive(Default)]
struct MetricsText {
    text: String,
    /// The metric that is being written.
    name: String,
}

impl MetricsText {
    fn home(&mut self, metrics: &Metrics) {
        self.gauge("jobs", "This home's unfinished jobs.")
            .by("state", [("waiting", metrics.jobs_waiting), ("running", metrics.jobs_running)]);
        self.gauge("tasks", "Their unfinished tasks, at any site.")
            .by("state", [("waiting", metrics.tasks_waiting), ("running", metrics.tasks_running)]);
        let queues = metrics.queues.iter();
        self.gauge("queues", "Queues of equal tasks that wait for a site.").is(queues.len());
        self.gauge("queued_tasks", "The tasks in those queues.")
            .is(queues.clone().map(|&(tasks, _)| tasks).sum::<u64>());
        self.gauge("queue_age_seconds", "The age of the oldest job at the head of a queue.")
            .is(queues.map(|&(_, age)| age).max().unwrap_or(Duration::ZERO).as_secs_f64());
        self.gauge("kept_jobs", "The replicated jobs that this node has a copy of.")
            .is(metrics.kept_jobs);
        self.gauge("kept_bytes", "What other nodes' take of its `keeper_quota`.")
            .is(metrics.kept_bytes);
    }

    fn history(&mut self, counters: &Counters) {
        let &Counters { succeeded, failed, setbacks, abandoned, returned, .. } = counters;
        let &Counters { at_home, abroad, guests, ref waits, .. } = counters;
        self.histogram("job_wait_seconds", "From a job's acceptance to its first start.", waits);
        self.counter("task_results", "This home's tasks that have a result.")
            .by("state", [("succeeded", succeeded), ("failed", failed)]);
        self.counter("reissues", "Its attempts after which the task was issued again.")
            .by("cause", [("failure", setbacks), ("silence", abandoned), ("returned", returned)]);
        self.counter("local_starts", "Its attempts that started at this site.").is(at_home);
        self.counter("migrations", "Its attempts that started elsewhere, and other homes' here.")
            .by("direction", [("in", guests), ("out", abroad)]);
        self.counter("takeovers", "The times that it was made a replicated job's home.")
            .is(counters.takeovers);
    }

    fn site(&mut self, Metrics { cores, load, .. }: &Metrics, closed: Option<ClosedReason>) {
        self.gauge("site_cores", "This site's cores for tasks.").is(cores);
        self.gauge("site_free_cores", "Those that are neither in use nor promised.")
            .is(load.free_cores);
        self.gauge("site_running_tasks", "The tasks that run here, for any home.").is(load.running);
        self.gauge("site_expected_wait_seconds", "How long a task that finds no slot would wait.")
            .is(load.wait.duration().as_secs_f64());
        let is = |closure| u64::from(closed == Some(closure));
        self.gauge("site_closed", "Whether it takes no new tasks, and why.").by(
            "reason",
            [
                ("drained", is(ClosedReason::Drained)),
                ("disk_full", is(ClosedReason::DiskFull)),
                ("upgrading", is(ClosedReason::Upgrading)),
            ],
        );
    }

    fn community(&mut self, sites: &[SiteView], counts: &LoopCounts) {
        let count = |state| sites.iter().filter(|site| site.state == state).count() as u64;
        let states =
            [("up", SiteState::Up), ("down", SiteState::Down), ("revoked", SiteState::Revoked)];
        self.gauge("sites", "The known sites, this one included.")
            .by("state", states.map(|(name, state)| (name, count(state))));
        self.gauge("neighbours", "The sites that this one is linked to in the overlay.")
            .is(sites.iter().filter(|site| site.neighbour).count());
        self.counter("ants", "The ants that have come to this node, and left it.");
        for (kind, [came, left]) in LoopCounts::ANTS.into_iter().zip(counts.ants) {
            self.with(&[("kind", kind), ("direction", "in")], came);
            self.with(&[("kind", kind), ("direction", "out")], left);
        }
    }

    fn gauge(&mut self, name: &str, help: &str) -> &mut Self {
        self.begin("gauge", name, help)
    }

    fn counter(&mut self, name: &str, help: &str) -> &mut Self {
        self.begin("counter", &format!("{name}_total"), help)
    }

    fn histogram(&mut self, name: &str, help: &str, Histogram { buckets, count, sum }: &Histogram) {
        self.begin("histogram", name, help);
        for (bound, within) in buckets {
            self.sample("_bucket", &[("le", &bound.to_string())], within);
        }
        self.sample("_bucket", &[("le", "+Inf")], count);
        self.sample("_sum", &[], sum.as_secs_f64());
        self.sample("_count", &[], count);
    }

    fn begin(&mut self, kind: &str, name: &str, help: &str) -> &mut Self {
        self.name = format!("smartgrid_{name}");
        self.text += &format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.name);
        self
    }

    fn is(&mut self, value: impl Display) {
        self.with(&[], value);
    }

    fn by<const N: usize>(&mut self, label: &str, values: [(&str, u64); N]) {
        values.into_iter().for_each(|(word, value)| self.with(&[(label, word)], value));
    }

    fn with(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.sample("", labels, value);
    }

    /// The labels' values are all plain words, which need no escapes.
    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let labels = Vec::from_iter(labels.iter().map(|(name, word)| format!("{name}=\"{word}\"")));
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.text += &format!("{}{suffix}{labels} {value}\n", self.name);
    }
}
