//! The only code that knows the crates which parse PDF.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, anyhow, ensure};
use indexmap::IndexSet;
use itertools::Itertools;
use pdfboss_core::{
    DestinationPage, Document, Error, Fit, Immediate, ObjRef, OcState, OutlineItem, StructureTree,
    block_on,
};
use pdfboss_text::{
    ArtifactKind, FontCache, ReadingOrder, StandardType as Tag, StructureElement, TextSpan,
    extract_spans_reporting_cached_with,
};

use super::span::{Bookmark, Font, Mark, Span};
use crate::Result;
use crate::document::formats::blocks::{CODE, PARAGRAPH, ROW, Role};
use crate::support::limits;

const ENCRYPTED: &str =
    "the PDF is encrypted; save a copy without its password, as with `qpdf --decrypt --password=…`";
const HEADINGS: [Tag; 6] = [Tag::H1, Tag::H2, Tag::H3, Tag::H4, Tag::H5, Tag::H6];

pub(super) struct Source {
    document: Document,
    tags: Option<StructureTree>,
    layers: Option<OcState>,
    fonts: FontCache,
    faces: IndexSet<String>,
    numbers: HashMap<ObjRef, u32>,
    /// The pages of which some text could not be read.
    pub damaged: Vec<u32>,
}

/// The parser is young, and a damaged file must not end the program.
fn guarded<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| anyhow!("the PDF is damaged"))
}

impl Source {
    pub fn open(bytes: &[u8]) -> Result<Self> {
        let start = &bytes[..bytes.len().min(1024)];
        ensure!(
            start.windows(5).any(|it| it == b"%PDF-"),
            "not a PDF, as it does not start with `%PDF-`"
        );
        guarded(|| {
            let document = Document::load(bytes.to_vec()).map_err(|error| match error {
                Error::Encrypted => anyhow!(ENCRYPTED),
                other => anyhow!("the PDF is damaged or cut off: {other}"),
            })?;
            ensure!(!document.is_locked(), ENCRYPTED);
            limits::PAGES.check(document.page_count())?;
            limits::PAGES.check(document.flattened_page_count())?;
            ensure!(
                document.flattened_page_count() > 0,
                "the PDF is damaged or cut off: it has no pages"
            );
            let (tags, layers) = (document.structure_tree(), document.oc_state());
            let (fonts, faces, numbers, damaged) = Default::default();
            Ok(Self { document, tags, layers, fonts, faces, numbers, damaged })
        })?
    }

    pub fn pages(&self) -> u32 {
        self.document.flattened_page_count() as u32
    }

    /// A page's text in the order of its tags, or else of its content stream.
    pub fn spans(&mut self, number: u32) -> Result<Vec<Span>> {
        let read = || -> Result<_> {
            let page = self.document.page(number as usize - 1)?;
            let (source, order) = (Immediate(&self.document), ReadingOrder::StructureTree);
            let (layers, tags) = (self.layers.as_ref(), self.tags.as_ref());
            let text = extract_spans_reporting_cached_with(
                source,
                &page,
                &self.fonts,
                layers,
                tags,
                order,
            );
            Ok((page.object_ref(), block_on(text)?))
        };
        let (object, (mut spans, report)) =
            guarded(read).flatten().with_context(|| format!("page {number}"))?;
        self.numbers.extend(object.map(|object| (object, number)));
        self.damaged.extend((!report.is_complete()).then_some(number));
        spans.retain(|span| {
            let is_furniture =
                span.artifact.as_ref().is_some_and(|it| it.kind == ArtifactKind::Pagination);
            !is_furniture
                && [span.x, span.y, span.end_x, span.end_y, span.size]
                    .iter()
                    .all(|it| it.is_finite())
        });
        let weights =
            spans.iter().map(|span| (span.rotate, span.text.len())).into_grouping_map().sum();
        let usual = weights.into_iter().max_by_key(|&(turn, text)| (text, -turn)).map(|it| it.0);
        spans.sort_by_key(|span| Some(span.rotate) != usual);
        Ok(spans.into_iter().map(|span| self.convert(span, usual)).collect())
    }

    fn convert(&mut self, span: TextSpan, usual_turn: Option<i32>) -> Span {
        let upright = |x: f32, y: f32| match span.rotate {
            90 => (y, -x),
            180 => (-x, -y),
            270 => (-y, x),
            _ => (x, y),
        };
        let ((left, baseline), (right, _)) =
            (upright(span.x, span.y), upright(span.end_x, span.end_y));
        // A subset has a prefix such as `ABCDEF+`, and a file may have many of one font.
        let name = span.font_name.split_once('+').map_or(&*span.font_name, |(_, name)| name);
        let name = if name.is_empty() { &span.font } else { name };
        let face =
            self.faces.get_index_of(name).unwrap_or_else(|| self.faces.insert_full(name.into()).0);
        let font = Font {
            half_points: (2.0 * span.size.abs()).round() as u16,
            is_bold: span.bold
                || regex::regex!(r"(?i)bold|black|heavy|demi|medi\b|cmbx|sfbx").is_match(name),
            face: face as u32,
            is_monospace: span.monospace
                || regex::regex!(r"(?i)mono|courier|consol|menlo|cmtt|sftt|monl").is_match(name),
            is_coloured: span
                .color
                .is_some_and(|(r, g, b)| r.max(g).max(b) - r.min(g).min(b) > 0.2),
        };
        let mark = span.structure.as_ref().and_then(|structure| mark_of(&structure.path));
        let (is_turned, is_logical) = (Some(span.rotate) != usual_turn, span.logical);
        Span { text: span.text, left, right, baseline, font, is_turned, is_logical, mark }
    }

    /// The outline's entries that lead to a page, in order. All pages must have been read.
    pub fn bookmarks(&self) -> Vec<Bookmark> {
        let outline = guarded(|| self.document.outline()).unwrap_or_default();
        let mut open: Vec<(&OutlineItem, usize)> = outline.iter().rev().map(|it| (it, 1)).collect();
        let mut all = Vec::new();
        while let Some((item, level)) = open.pop() {
            open.extend(item.children.iter().rev().map(|child| (child, level + 1)));
            let Some(destination) = &item.destination else { continue };
            let page = match destination.page {
                DestinationPage::Object(object) => self.numbers.get(&object).copied(),
                DestinationPage::Number(index) => index.checked_add(1),
            };
            let top = if let Fit::Xyz { top, .. } | Fit::FitH { top } = destination.fit {
                top
            } else {
                None
            };
            let page = page.filter(|&page| page <= self.pages());
            all.extend(page.map(|page| Bookmark { title: item.title.clone(), level, page, top }));
        }
        all
    }
}

/// The block of the text under these tags, which come outermost first.
fn mark_of(path: &[StructureElement]) -> Option<Mark> {
    let last = |tags: &[Tag]| path.iter().rfind(|it| tags.contains(&it.standard_type));
    let number = |tag: Tag| path.iter().filter(|it| it.standard_type == tag).count();
    let mark = |element: &StructureElement, role| {
        let cell = last(&[Tag::TD, Tag::TH]).filter(|_| role == ROW).map_or(0, |it| it.object.num);
        Mark { block: element.object.num.into(), role, cell }
    };
    let ranked = (1..).zip(HEADINGS).find_map(|(rank, tag)| Some((last(&[tag])?, rank)));
    let heading = ranked.or_else(|| Some((last(&[Tag::H])?, number(Tag::Sect).max(1))));
    if let Some(entry) = last(&[Tag::TOCI]) {
        Some(mark(entry, Role::Item(0)))
    } else if let Some((heading, rank)) = heading {
        Some(mark(heading, Role::Heading(rank)))
    } else if let Some(note) = last(&[Tag::Note]) {
        Some(mark(note, PARAGRAPH))
    } else if let Some(row) = last(&[Tag::TR]) {
        Some(mark(row, ROW))
    } else if let Some(item) = last(&[Tag::LI]) {
        Some(mark(item, Role::Item(number(Tag::L))))
    } else {
        let paragraph =
            last(&[Tag::P, Tag::Caption, Tag::BlockQuote]).map(|it| mark(it, PARAGRAPH));
        paragraph.or_else(|| Some(mark(last(&[Tag::Code])?, CODE)))
    }
}
