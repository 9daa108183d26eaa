//! The thresholds over a stream, as SVG.

use plotters::prelude::*;
use smartgrid_magate::Classes;

use super::{PHASE, POLICIES, SHIFTING, Stream, TOP, name, target};
use crate::plot::{AMBER, Area, Drawn, INK, axes, page};

/// One job in `STRIDE` is drawn, which keeps the file small.
const STRIDE: usize = 20;

pub(super) fn svg(stream: &Stream) -> String {
    page("Where medium (blue) and high (amber) begin, as the jobs' range (grey) shifts", |area| {
        let panels = area.split_evenly((1, POLICIES.len()));
        panels.iter().zip(POLICIES).try_for_each(|(area, policy)| panel(area, stream, policy))
    })
}

fn panel(area: &Area, stream: &Stream, policy: [u8; 3]) -> Drawn {
    let thresholds = stream.classify(&Classes::Tuned(target(policy))).thresholds;
    let jobs = format!("job, with target {}", name(policy));
    let mut chart = axes(area, (&jobs, 0..thresholds.len()), ("measure", 0.0..TOP))?;
    chart.draw_series(SHIFTING.iter().enumerate().map(|(phase, range)| {
        let corners = [(phase * PHASE, range.start), ((phase + 1) * PHASE, range.end)];
        Rectangle::new(corners, BLACK.mix(0.12).filled())
    }))?;
    for (which, colour) in [INK, AMBER].into_iter().enumerate() {
        let points = thresholds.iter().map(|all| all[which]).enumerate().step_by(STRIDE);
        chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
    }
    Ok(())
}
