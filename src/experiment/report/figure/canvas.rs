//! What all charts share: the figure with its legend and panels, text and colours.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::Result;
use crate::experiment::report::text::printable;

pub(super) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

pub(super) const WIDTH: i32 = 1120;
pub(super) const TITLE_HEIGHT: i32 = 28;
pub(super) const INK: RGBColor = RGBColor(0x1c, 0x1e, 0x21);
pub(super) const GRID: RGBColor = RGBColor(0xe3, 0xe5, 0xe8);

/// Paul Tol's muted scheme, which people with colour blindness can tell apart, and a dark grey.
pub(super) const COLOURS: [RGBColor; 10] = [
    RGBColor(0x33, 0x22, 0x88),
    RGBColor(0x88, 0xcc, 0xee),
    RGBColor(0xcc, 0x66, 0x77),
    RGBColor(0x11, 0x77, 0x33),
    RGBColor(0xdd, 0xcc, 0x77),
    RGBColor(0x88, 0x22, 0x55),
    RGBColor(0x44, 0xaa, 0x99),
    RGBColor(0x99, 0x99, 0x33),
    RGBColor(0xaa, 0x44, 0x99),
    RGBColor(0x55, 0x55, 0x55),
];

/// SVG leaves fonts to the viewer, so widths are estimates.
const CHARACTER_WIDTH: f64 = 7.2;
const LINE_HEIGHT: i32 = 20;
const SWATCH: i32 = 12;

/// Panels in rows, below a legend.
pub(super) struct Figure<'a> {
    /// The names of the series, in the order of [`COLOURS`].
    pub legend: &'a [String],
    pub titles: Vec<&'a str>,
    pub columns: usize,
    pub panel_height: i32,
    /// Whether to warn, in the figure itself, that its runs may not be comparable.
    pub has_mismatches: bool,
}

impl Figure<'_> {
    /// Lets `fill` draw each panel, by its index, below its title.
    pub fn draw(&self, fill: impl Fn(usize, &Area) -> Result<()>) -> Result<String> {
        let (places, rows) = (self.legend_places(), self.titles.len().div_ceil(self.columns));
        let top = places.last().map_or(0, |(_, y)| y + LINE_HEIGHT);
        let bottom = top + rows as i32 * (TITLE_HEIGHT + self.panel_height);
        let height = bottom + if self.has_mismatches { LINE_HEIGHT } else { 0 };
        let mut svg = String::new();
        let area =
            SVGBackend::with_string(&mut svg, (WIDTH as u32, height as u32)).into_drawing_area();
        area.fill(&WHITE)?;
        for ((label, colour), (x, y)) in self.legend.iter().zip(COLOURS).zip(places) {
            let corners = [(x, y - SWATCH / 2), (x + SWATCH, y + SWATCH / 2)];
            area.draw(&Rectangle::new(corners, colour.filled()))?;
            write(&area, &fitted(label, WIDTH - 40), (x + SWATCH + 5, y), font(HPos::Left))?;
        }
        let panels = area.margin(top, height - bottom, 0, 0).split_evenly((rows, self.columns));
        for (index, (title, panel)) in self.titles.iter().zip(panels).enumerate() {
            let width = panel.dim_in_pixel().0 as i32;
            let mut style = font(HPos::Center);
            style.font = style.font.style(FontStyle::Bold);
            write(&panel, &fitted(title, width * 9 / 10), (width / 2, TITLE_HEIGHT / 2), style)?;
            fill(index, &panel.margin(TITLE_HEIGHT, 0, 0, 0))?;
        }
        if self.has_mismatches {
            let flag = "These runs may differ in data or input length; report.html says how.";
            let style = font(HPos::Left).color(&RGBColor(0xa3, 0x3f, 0x00));
            write(&area, flag, (8, bottom + LINE_HEIGHT / 2), style)?;
        }
        area.present()?;
        drop(area);
        Ok(svg)
    }

    fn legend_places(&self) -> Vec<(i32, i32)> {
        let (mut x, mut y) = (8, LINE_HEIGHT / 2 + 2);
        let place = |label: &String| {
            let width = SWATCH + 20 + text_width(label);
            if x > 8 && x + width > WIDTH {
                (x, y) = (8, y + LINE_HEIGHT);
            }
            x += width;
            (x - width, y)
        };
        self.legend.iter().map(place).collect()
    }
}

pub(super) fn font(alignment: HPos) -> TextStyle<'static> {
    ("sans-serif", 15).into_font().color(&INK).pos(Pos::new(alignment, VPos::Center))
}

pub(super) fn write(area: &Area, text: &str, place: (i32, i32), style: TextStyle) -> Result<()> {
    Ok(area.draw_text(&printable(text), &style, place)?)
}

pub(super) fn text_width(text: &str) -> i32 {
    (CHARACTER_WIDTH * text.chars().count() as f64) as i32
}

/// `text`, without its middle if it is wider than `width`. Run names differ at their ends.
pub(super) fn fitted(text: &str, width: i32) -> String {
    let characters: Vec<char> = text.chars().collect();
    if text_width(text) <= width {
        return text.to_owned();
    }
    let half = ((f64::from(width) / CHARACTER_WIDTH) as usize).saturating_sub(1) / 2;
    let (start, end) = (&characters[..half], &characters[characters.len() - half..]);
    start.iter().chain(&['…']).chain(end).collect()
}

/// An axis that holds all `values`, with some room around them.
pub(super) fn span(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
    let range = if high - low > 1e-6 { high - low } else { 1.0 };
    low - 0.05 * range..low + 1.05 * range
}

/// An axis label, without the noise of binary fractions.
pub(super) fn tick(value: &f64) -> String {
    ((value * 1e8).round() / 1e8 + 0.0).to_string()
}
