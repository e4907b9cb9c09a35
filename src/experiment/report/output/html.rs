//! `report.html`, which needs no other file and runs no script.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};

use crate::Result;
use crate::experiment::report::Report;

pub(in crate::experiment::report) fn html(report: &Report) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let headings: BTreeMap<_, _> = report.tables().map(|it| (&it.id, it.headings())).collect();
    let context = context!(report => Serde(report), headings => Serde(headings));
    // The template's `.html` ending turns on escaping.
    Ok(environment.render_named_str("page.html", include_str!("page.html"), context)?)
}
