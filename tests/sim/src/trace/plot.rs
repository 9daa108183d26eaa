//! How many jobs wait over time, as SVG.

use std::time::Duration;

use plotters::prelude::*;

use super::model::occupancy;
use super::swf::TraceJob;
use crate::plot::{AMBER, FONT, INK, axes, page};

const POINTS: u32 = 400;

/// `community` and `central` are each job's start there.
pub(super) fn svg(
    title: &str,
    jobs: &[TraceJob],
    community: &[Duration],
    central: &[Duration],
) -> String {
    let end = community.iter().chain(central).max().copied().unwrap_or_default();
    let (unit, seconds) = if end.as_secs() > 48 * 3600 { ("hour", 3600) } else { ("minute", 60) };
    let in_units = |time: Duration| (time.as_secs() / seconds) as usize;
    let curve = |starts: &[Duration]| {
        let changes = occupancy(jobs, starts);
        let waiting_at = |point: u32| {
            let time = end * point / POINTS;
            let latest = changes[..changes.partition_point(|&(at, ..)| at <= time)].last();
            (in_units(time), latest.map_or(0.0, |&(_, waiting, _)| waiting as f64))
        };
        Vec::from_iter((0..=POINTS).map(waiting_at))
    };
    let lines = [
        ("central queue", curve(central), AMBER.stroke_width(4)),
        ("community", curve(community), INK.stroke_width(1)),
    ];
    let points = lines.iter().flat_map(|(_, points, _)| points);
    let top = points.fold(1.0, |top, &(_, waiting)| waiting.max(top));
    page(title, |area| {
        let mut chart = axes(area, (unit, 0..in_units(end) + 1), ("jobs waiting", 0.0..top * 1.1))?;
        for (name, points, style) in lines {
            let sample = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style);
            chart.draw_series(LineSeries::new(points, style))?.label(name).legend(sample);
        }
        Ok(chart
            .configure_series_labels()
            .label_font((FONT, 14))
            .position(SeriesLabelPosition::UpperLeft)
            .draw()?)
    })
}
