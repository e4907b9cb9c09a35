//! Word documents, as they read with all tracked changes accepted.

mod body;
mod lists;
mod package;
mod runs;
mod styles;
mod unstyled;

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Format, blocks, xml};
use crate::Result;
use crate::document::Document;
use package::Package;

/// A Word file: its headings with their numbers, lists, tables and footnotes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Docx {}

impl Format for Docx {
    fn endings(&self) -> &[&str] {
        &[".docx", ".docm"]
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        let mut package = Package::open(bytes)?;
        let main = package.related("", "officeDocument")?;
        let main = main.context("not a Word file, as it names no main part")?;
        let mut beside = |kind| package.related(&main.name, kind);
        let parts =
            [beside("styles")?, beside("numbering")?, beside("footnotes")?, beside("endnotes")?];
        let parsed: Vec<_> = parts
            .iter()
            .map(|it| it.as_ref().map(|it| it.parse()).transpose())
            .collect::<Result<_>>()?;
        let root = |index: usize| parsed[index].as_ref().map(|part| part.root_element());
        let (styles, document) = (styles::Styles::new(root(0)), main.parse()?);
        let body = xml::child(document.root_element(), "body");
        let body =
            body.with_context(|| format!("not a Word file, as `{}` has no body", main.name))?;
        let notes = [root(2), root(3)].into_iter().flatten();
        let (title, blocks) = body::read(body, &styles, lists::Lists::new(root(1)), notes)?;
        blocks::assemble(id, title, &blocks)
    }
}
