//! When a job's tasks ran at each site, in a size that does not grow with their number.

use std::collections::BTreeMap;
use std::ops::Range;

use smartgrid_api::{LaneView, RunView, TimelineView};
use smartgrid_magate::{Run, TaskSummary};
use smartgrid_proto::{SiteName, Span, TaskIndex, TaskState, Timestamp};

/// The most slices. When there would be more, each two become one.
const MAX_SLICES: u64 = 256;
/// The most tasks that are also listed one by one.
const MAX_RUNS: usize = 500;

/// All times are milliseconds since 1970.
#[derive(Clone, Default)]
pub(crate) struct Timeline {
    /// From the first start to the last end.
    extent: Option<Range<u64>>,
    /// A slice lasts 2 to this power, and begins at a multiple of that.
    scale: u32,
    /// For each site and slice, the time spent by tasks that succeeded, failed and still run.
    lanes: BTreeMap<SiteName, BTreeMap<u64, [u64; 3]>>,
    /// Up to one more than are listed.
    runs: Vec<(TaskIndex, SiteName, TaskState, Range<u64>)>,
}

impl Timeline {
    /// Adds a task's run. Its site's clock may be wrong, so it is moved into the job's lifetime.
    pub(super) fn add(&mut self, task: &TaskSummary, lifetime: &Range<Timestamp>) {
        let (Some(site), Some(state), Some(run)) = (&task.site, task.state, task.run) else {
            return;
        };
        let millis = |span: Span| u64::try_from(span.duration().as_millis()).unwrap_or(u64::MAX);
        let (start, wall) = match run {
            Run::For(wall) => (u64::MAX, millis(wall)),
            Run::From(start, wall) => (start.0, millis(wall)),
        };
        let (earliest, latest) = (lifetime.start.0.min(lifetime.end.0), lifetime.end.0);
        let wall = wall.min(latest - earliest);
        let start = start.clamp(earliest, latest - wall);
        let run = start..start + wall.max(1);

        self.widen(&run);
        let lane = self.lanes.entry(site.clone()).or_default();
        let column = match state {
            TaskState::Succeeded => 0,
            _ if state.has_ended() => 1,
            _ => 2,
        };
        for slice in slices(&run, self.scale) {
            let (from, to) = (slice << self.scale, (slice + 1) << self.scale);
            lane.entry(slice).or_default()[column] += run.end.min(to) - run.start.max(from);
        }
        if self.runs.len() <= MAX_RUNS {
            self.runs.push((task.index, site.clone(), state, run));
        }
    }

    fn widen(&mut self, run: &Range<u64>) {
        let extent = self.extent.get_or_insert(run.clone());
        *extent = extent.start.min(run.start)..extent.end.max(run.end);
        while slices(extent, self.scale).nth(MAX_SLICES as usize).is_some() {
            self.scale += 1;
            for lane in self.lanes.values_mut() {
                for (slice, spent) in std::mem::take(lane) {
                    let sums = lane.entry(slice / 2).or_default();
                    sums.iter_mut().zip(spent).for_each(|(sum, spent)| *sum += spent);
                }
            }
        }
    }

    pub(crate) fn into_view(self) -> TimelineView {
        let seconds = |millis: u64| millis as f64 / 1000.0;
        let slices = self.extent.as_ref().map_or(0..0, |extent| slices(extent, self.scale));
        let (start, length) = (slices.start << self.scale, 1_u64 << self.scale);
        let lane = |(name, lane): (SiteName, BTreeMap<u64, [u64; 3]>)| {
            let [succeeded, failed, running] = [0, 1, 2].map(|column| {
                let spent = slices.clone().map(|slice| lane.get(&slice).map_or(0, |it| it[column]));
                spent.map(|spent| (spent as f64 / length as f64 * 1000.0).ceil() / 1000.0).collect()
            });
            LaneView { name, succeeded, failed, running }
        };
        let run = |(index, site, state, run): (_, _, _, Range<u64>)| RunView {
            index,
            site,
            state,
            offset_s: seconds(run.start - start),
            wall_s: seconds(run.end - run.start),
        };
        TimelineView {
            start_s: self.extent.is_some().then(|| seconds(start)),
            slice_s: seconds(length),
            sites: self.lanes.into_iter().map(lane).collect(),
            runs: (self.runs.len() <= MAX_RUNS).then(|| self.runs.into_iter().map(run).collect()),
        }
    }
}

/// The slices that a time touches.
fn slices(time: &Range<u64>, scale: u32) -> Range<u64> {
    time.start >> scale..((time.end - 1) >> scale) + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFETIME: Range<Timestamp> = Timestamp(1_000_000)..Timestamp(9_000_000);

    /// Successes of two seconds each, with these starts.
    fn timeline(starts: impl IntoIterator<Item = u64>) -> TimelineView {
        let mut timeline = Timeline::default();
        for start in starts {
            let (site, state) = ("a".parse().ok(), Some(TaskState::Succeeded));
            let run = Some(Run::From(Timestamp(start), Span::from_secs(2)));
            timeline.add(
                &TaskSummary { index: TaskIndex(start), step: 0, state, site, run },
                &LIFETIME,
            );
        }
        timeline.into_view()
    }

    #[test]
    fn many_runs_become_a_bounded_number_of_slices_that_keep_their_time() {
        let view = timeline((0..5000).map(|second| 1_000_000 + second * 1000));
        let lane = &view.sites[0].succeeded;
        assert!(view.runs.is_none() && (128..=256).contains(&lane.len()));
        assert!(lane[1..lane.len() - 2].iter().all(|&tasks| tasks == 2.0));
        assert!((lane.iter().sum::<f64>() * view.slice_s - 10_000.0).abs() < 1.0);
    }

    #[test]
    fn a_wrong_clock_cannot_put_a_run_outside_the_jobs_lifetime() {
        let view = timeline([0, u64::MAX]);
        let starts = view.runs.unwrap().into_iter().map(|run| view.start_s.unwrap() + run.offset_s);
        assert_eq!(Vec::from_iter(starts.map(f64::round)), [1000.0, 8998.0]);
    }
}
