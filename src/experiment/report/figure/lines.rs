//! Line charts, three panels to a row.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{self, Area, COLOURS, Figure, GRID, font};
use crate::Result;
use crate::experiment::report::run::Curve;

/// Curves of up to this many points have each marked.
const MOST_MARKED_POINTS: usize = 12;

/// Each panel has curves with the same title, each with its index in `legend`.
pub(super) fn draw(
    legend: &[String],
    panels: &[Vec<(usize, &Curve)>],
    has_mismatches: bool,
) -> Result<String> {
    let titles = panels.iter().map(|curves| curves[0].1.title.as_str()).collect();
    Figure { legend, titles, columns: 3, panel_height: 220, has_mismatches }
        .draw(|index, area| panel(&panels[index], area))
}

fn panel(curves: &[(usize, &Curve)], area: &Area) -> Result<()> {
    let points = || curves.iter().flat_map(|(_, curve)| &curve.points);
    let end = points().map(|point| point.0).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(area)
        .margin(6)
        .margin_right(22)
        .x_label_area_size(38)
        .y_label_area_size(50)
        .build_cartesian_2d(0.0..1.03 * end, canvas::span(points().map(|point| point.1)))?;
    chart
        .configure_mesh()
        // No more labels than whole steps.
        .x_labels((end as usize + 1).min(6))
        .y_labels(7)
        .x_label_formatter(&canvas::tick)
        .y_label_formatter(&canvas::tick)
        .x_desc(curves[0].1.unit)
        .label_style(font(HPos::Center))
        .max_light_lines(0)
        .bold_line_style(GRID)
        .draw()?;
    let is_sparse = curves.iter().all(|(_, curve)| curve.points.len() <= MOST_MARKED_POINTS);
    for &(series_index, Curve { points, .. }) in curves {
        let style = COLOURS[series_index].mix(0.85).stroke_width(2);
        let radius = if is_sparse || points.len() == 1 { 3 } else { 0 };
        chart.draw_series(LineSeries::new(points.clone(), style.filled()).point_size(radius))?;
    }
    Ok(())
}
