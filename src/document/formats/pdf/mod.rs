//! PDF. `source` gives spans of text, `lines` joins them, `furniture` drops running heads, and
//! `paragraphs` joins the lines. Headings come from tags, else `bookmarks`, else `headings`.

mod bookmarks;
mod furniture;
mod headings;
mod lines;
mod paragraphs;
mod source;
mod span;

use anyhow::ensure;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Format;
use super::blocks::{self, Block, Role};
use crate::Result;
use crate::document::Document;
use crate::support::limits;
use crate::support::progress::note;
use crate::support::wording::count;
use lines::{Body, Line};
use source::Source;

const OCR: &str = "run OCR first, as with `ocrmypdf`, or give docling's JSON of it";

/// A PDF that has text: its headings, paragraphs, lists and tagged tables, each with its page.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Pdf {}

impl Format for Pdf {
    fn endings(&self) -> &[&str] {
        &[".pdf"]
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        let mut source = Source::open(bytes)?;
        let (mut pages, mut spans, mut size) = (Vec::new(), 0, 0);
        for number in 1..=source.pages() {
            let own = source.spans(number)?;
            (spans, size) =
                (spans + own.len(), size + own.iter().map(|it| it.text.len()).sum::<usize>());
            limits::TEXT_RUNS.check(spans).and(limits::DOCUMENT_BYTES.check(size))?;
            pages.push(lines::of_page(&own, number));
        }
        check_text(&pages, &source.damaged, id)?;
        let body = Body::of(pages.iter().flatten());
        furniture::remove(&mut pages, body);
        furniture::remove_contents(&mut pages);
        let is_heading =
            |line: &&Line| line.mark.is_some_and(|it| matches!(it.role, Role::Heading(_)));
        // A lone tagged heading is the title, above headings that were made by hand.
        let tagged =
            pages.iter().flatten().filter(is_heading).filter_map(|it| it.mark).map(|it| it.block);
        let is_marked =
            !{ tagged }.all_equal() || bookmarks::mark(&mut pages, &source.bookmarks(), body);
        let mut paragraphs = paragraphs::join(&pages.concat(), body);
        let title = headings::take_title(&mut paragraphs, body, is_marked);
        if !is_marked {
            headings::find(&mut paragraphs, body);
        }
        let paragraphs = paragraphs::mend(paragraphs, body).into_iter();
        let blocks = paragraphs.map(|it| Block::new(it.role, &it.text, Some(it.page)));
        blocks::assemble(id, title, &blocks.collect_vec())
    }
}

/// Refuses a file whose text is absent or garbled, and warns if only some of it is.
fn check_text(pages: &[Vec<Line>], damaged: &[u32], id: &str) -> Result<()> {
    let characters = || pages.iter().flatten().flat_map(|line| line.text.chars());
    let letters = characters().filter(|it| it.is_alphanumeric()).count();
    let unknown = characters().filter(|&it| it == char::REPLACEMENT_CHARACTER).count();
    ensure!(unknown <= letters, "the PDF's fonts do not say which characters they draw; {OCR}");
    ensure!(
        letters > 0 || damaged.is_empty(),
        "the PDF is damaged, and none of its text can be read"
    );
    ensure!(letters > 0, "the PDF has no text, and so is probably a scan; {OCR}");
    if let Some(first) = damaged.first() {
        let pages = count(damaged.len(), "page");
        note(format!("warning: {id}: some text of {pages} cannot be read, first on page {first}"));
    }
    if unknown * 100 > letters {
        note(format!(
            "warning: {id}: the fonts do not say what {} are; {OCR}",
            count(unknown, "character")
        ));
    }
    let empty = pages.iter().filter(|lines| lines.is_empty()).count();
    if empty * 4 > pages.len() {
        note(format!(
            "warning: {id}: {empty} of {} have no text; if they are scans, {OCR}",
            count(pages.len(), "page")
        ));
    }
    Ok(())
}
