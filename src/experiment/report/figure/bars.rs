//! Grouped bars, in panels one below the other, on one scale.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{self, Area, COLOURS, Figure, GRID, INK, WIDTH, font};
use crate::Result;

/// The share of a category's width that its bars take.
const FILLED: f64 = 0.8;
const WIDEST_BAR: f64 = 0.27;

pub(super) struct Bars {
    pub categories: Vec<String>,
    /// The name of each series, at most as many as there are colours.
    pub legend: Vec<String>,
    /// The label of the vertical axis.
    pub axis: &'static str,
    /// The upper end of an axis that starts at zero, or `None` to fit the axis to the values.
    pub top: Option<f64>,
    pub panels: Vec<(String, Vec<Bar>)>,
}

pub(super) struct Bar {
    pub category: usize,
    /// The index of the bar's series in the legend.
    pub series_index: usize,
    pub value: f64,
    pub std_dev: Option<f64>,
}

impl Bars {
    pub fn draw(&self, has_mismatches: bool) -> Result<String> {
        let titles = self.panels.iter().map(|(title, _)| title.as_str()).collect();
        Figure { legend: &self.legend, titles, columns: 1, panel_height: 230, has_mismatches }
            .draw(|index, area| self.panel(&self.panels[index].1, area))
    }

    fn panel(&self, bars: &[Bar], area: &Area) -> Result<()> {
        let ends = self.panels.iter().flat_map(|(_, bars)| bars).flat_map(Bar::ends);
        let scale = self.top.map_or_else(|| canvas::span(ends.chain([0.0])), |top| 0.0..top);
        let (floor, right) = (scale.start, self.categories.len() as f64);
        let mut chart = ChartBuilder::on(area)
            .margin(8)
            .x_label_area_size(24)
            .y_label_area_size(56)
            .build_cartesian_2d(0.0..right, scale)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .disable_x_axis()
            .y_labels(8)
            .y_label_formatter(&canvas::tick)
            .y_desc(self.axis)
            .label_style(font(HPos::Center))
            .max_light_lines(0)
            .bold_line_style(GRID)
            .draw()?;
        let width = (FILLED / self.legend.len() as f64).min(WIDEST_BAR);
        for bar in bars {
            let offset = bar.series_index as f64 - self.legend.len() as f64 / 2.0;
            let left = bar.category as f64 + 0.5 + offset * width;
            let (middle, [low, high]) = (left + width / 2.0, bar.ends());
            let corners = [(left, 0.0), (left + 0.92 * width, bar.value)];
            chart.draw_series([Rectangle::new(corners, COLOURS[bar.series_index].filled())])?;
            if bar.std_dev.is_some() {
                chart
                    .draw_series([ErrorBar::new_vertical(middle, low, bar.value, high, INK, 4)])?;
            }
        }
        chart.draw_series([PathElement::new([(0.0, 0.0), (right, 0.0)], INK)])?;
        let (_, origin) = area.get_base_pixel();
        for (index, category) in self.categories.iter().enumerate() {
            let (x, y) = chart.backend_coord(&(index as f64 + 0.5, floor));
            let label = canvas::fitted(category, WIDTH / self.categories.len() as i32 - 12);
            canvas::write(area, &label, (x, y - origin + 14), font(HPos::Center))?;
        }
        Ok(())
    }
}

impl Bar {
    fn ends(&self) -> [f64; 2] {
        [-1.0, 1.0].map(|side| self.value + side * self.std_dev.unwrap_or(0.0))
    }
}
