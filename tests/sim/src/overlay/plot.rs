//! The diameter and the edges over time, as SVG.

use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use super::history::{History, Sample};
use crate::plot::{Area, Drawn, INK, axes, page};

pub(super) fn svg(title: &str, history: &History) -> String {
    page(title, |area| draw(area, &history.samples))
}

fn draw(area: &Area, samples: &[Sample]) -> Drawn {
    let (left, right) = area.split_horizontally(420);

    let diameters: Vec<_> = samples.iter().map(|sample| sample.diameter).collect();
    let edges: Vec<_> = samples.iter().map(|sample| Some(sample.edges)).collect();
    let top = |values: &[Option<usize>]| values.iter().flatten().fold(1, |a, &b| b.max(a)) as f64;
    // A path starts a hundred times as wide as it ends.
    panel(&left, "diameter", (1.0..top(&diameters) * 2.0).log_scale().base(2.0), &diameters)?;
    panel(&right, "edges", 0.0..top(&edges) * 1.1, &edges)
}

/// The line has a gap wherever there is no value.
fn panel<Y>(area: &Area, name: &str, y: Y, values: &[Option<usize>]) -> Drawn
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut chart = axes(area, ("round", 0..values.len() - 1), (name, y))?;
    let points: Vec<_> = values.iter().copied().enumerate().collect();
    for stretch in points.split(|(_, value)| value.is_none()) {
        // The ends of a level run say it all, and keep the file small.
        let runs = stretch.chunk_by(|a, b| a.1 == b.1);
        let ends = runs.flat_map(|run| run.iter().step_by((run.len() - 1).max(1)));
        let line = ends.filter_map(|&(round, value)| Some((round, value? as f64)));
        chart.draw_series(LineSeries::new(line, INK.stroke_width(2)))?;
    }
    Ok(())
}
