//! Grids of shaded cells, each with its number in it.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::canvas::{self, Area, Figure, INK, font};
use crate::Result;

const ROW_HEIGHT: i32 = 26;
const LABEL_HEIGHT: i32 = 17;
const WIDEST_CELL: i32 = 120;
const WIDEST_ROW_LABEL: i32 = 150;
const POSITIVE: RGBColor = RGBColor(0x21, 0x66, 0xac);
const NEGATIVE: RGBColor = RGBColor(0xb2, 0x18, 0x2b);

pub(super) struct Heatmap {
    pub title: String,
    pub rows: Vec<String>,
    /// The lines of each column's label.
    pub columns: Vec<Vec<String>>,
    /// `[rows][columns]` of a shade from -1 to 1, and a text.
    pub cells: Vec<Vec<(f64, String)>>,
}

/// Draws the heatmaps in two columns.
pub(super) fn draw(maps: &[Heatmap], has_mismatches: bool) -> Result<String> {
    let height = |map: &Heatmap| {
        let lines = map.columns.iter().map(Vec::len).max().unwrap_or(0);
        map.rows.len() as i32 * ROW_HEIGHT + lines as i32 * LABEL_HEIGHT + 16
    };
    let titles = maps.iter().map(|map| map.title.as_str()).collect();
    let panel_height = maps.iter().map(height).max().unwrap_or(0);
    Figure { legend: &[], titles, columns: 2, panel_height, has_mismatches }
        .draw(|index, area| panel(&maps[index], area))
}

fn panel(map: &Heatmap, area: &Area) -> Result<()> {
    let widest_label = map.rows.iter().map(|row| canvas::text_width(row)).max().unwrap_or(0);
    let left = widest_label.min(WIDEST_ROW_LABEL) + 8;
    let room = area.dim_in_pixel().0 as i32 - left - 12;
    let width = (room / map.columns.len().max(1) as i32).min(WIDEST_CELL);
    let middle = |column: i32| left + column * width + width / 2;
    for (top, (label, cells)) in
        (0..).step_by(ROW_HEIGHT as usize).zip(map.rows.iter().zip(&map.cells))
    {
        let (y, label) = (top + ROW_HEIGHT / 2, canvas::fitted(label, WIDEST_ROW_LABEL));
        canvas::write(area, &label, (left - 6, y), font(HPos::Right))?;
        for (column, (shade, text)) in (0..).zip(cells) {
            let x = left + column * width;
            let corners = [(x, top), (x + width - 1, top + ROW_HEIGHT - 1)];
            area.draw(&Rectangle::new(corners, colour(*shade).filled()))?;
            if canvas::text_width(text) <= width {
                let ink = if shade.abs() > 0.72 { &WHITE } else { &INK };
                canvas::write(area, text, (middle(column), y), font(HPos::Center).color(ink))?;
            }
        }
    }
    let bottom = map.rows.len() as i32 * ROW_HEIGHT;
    for (column, lines) in (0..).zip(&map.columns) {
        for (line, text) in (0..).zip(lines) {
            let place = (middle(column), bottom + 12 + line * LABEL_HEIGHT);
            canvas::write(area, &canvas::fitted(text, width + 24), place, font(HPos::Center))?;
        }
    }
    Ok(())
}

fn colour(shade: f64) -> RGBColor {
    let RGBColor(red, green, blue) = if shade < 0.0 { NEGATIVE } else { POSITIVE };
    let mix = |full: u8| (247.0 + (f64::from(full) - 247.0) * shade.abs().min(1.0)) as u8;
    RGBColor(mix(red), mix(green), mix(blue))
}
