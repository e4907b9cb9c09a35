//! The report's figures: what each shows, and the three kinds of chart that draw them.

mod bars;
mod canvas;
mod curves;
mod heatmap;
mod lines;
mod structure;

use serde::Serialize;

pub(super) use curves::curves;
pub(super) use structure::structure;

#[derive(Serialize)]
pub(super) struct Figure {
    /// Names its file and its anchor.
    pub id: String,
    pub title: String,
    pub caption: String,
    pub svg: String,
    pub notes: Vec<String>,
}
