//! The report's figures: what each shows, and the three kinds of chart that draw them.

mod bars;
mod canvas;
mod curves;
mod heatmap;
mod lines;
mod slices;
mod structure;

use serde::Serialize;

pub(super) use curves::curves;
pub(super) use slices::slices;
pub(super) use structure::structure;

/// A figure as SVG, with the text that the page shows around it.
#[derive(Serialize)]
pub(super) struct RenderedFigure {
    /// The name of the figure's file and of its anchor on the page.
    pub id: String,
    pub title: String,
    pub caption: String,
    pub svg: String,
    pub notes: Vec<String>,
}
