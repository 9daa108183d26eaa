//! The diameter and the edges over time, as SVG.

use std::error::Error;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;

use super::history::{History, Sample};

const INK: RGBColor = RGBColor(0x1f, 0x5f, 0xa8);
const FONT: &str = "sans-serif";

type Drawn = Result<(), Box<dyn Error>>;

pub(super) fn svg(title: &str, history: &History) -> String {
    let mut text = String::new();
    draw(&mut text, title, &history.samples).expect("a string takes any drawing");
    text
}

fn draw(text: &mut String, title: &str, samples: &[Sample]) -> Drawn {
    let page = SVGBackend::with_string(text, (840, 300)).into_drawing_area();
    page.fill(&WHITE)?;
    let (left, right) = page.titled(title, (FONT, 20))?.split_horizontally(420);

    let diameters: Vec<_> = samples.iter().map(|sample| sample.diameter).collect();
    let edges: Vec<_> = samples.iter().map(|sample| Some(sample.edges)).collect();
    let top = |values: &[Option<usize>]| values.iter().flatten().fold(1, |a, &b| b.max(a)) as f64;
    // A path starts a hundred times as wide as it ends.
    panel(&left, "diameter", (1.0..top(&diameters) * 2.0).log_scale().base(2.0), &diameters)?;
    panel(&right, "edges", 0.0..top(&edges) * 1.1, &edges)?;
    Ok(page.present()?)
}

/// The line has a gap wherever there is no value.
fn panel<Y>(
    area: &DrawingArea<SVGBackend, Shift>,
    name: &str,
    y: Y,
    values: &[Option<usize>],
) -> Drawn
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut chart = ChartBuilder::on(area)
        .margin(14)
        .x_label_area_size(36)
        .y_label_area_size(56)
        .build_cartesian_2d(0..values.len() - 1, y)?;
    chart
        .configure_mesh()
        // Asked for none at all, plotters never returns.
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 14))
        .x_labels(6)
        .x_desc("round")
        .y_labels(12)
        .y_label_formatter(&|value| format!("{value:.0}"))
        .y_desc(name)
        .draw()?;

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
