//! Locates the code and the blocks of a Markdown text. Dialects' syntax is never rewritten in code.

use std::collections::HashMap;
use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

pub(super) struct Prose<'a> {
    text: &'a str,
    code_spans: Vec<Range<usize>>,
    code_blocks: Vec<Range<usize>>,
    /// Where each paragraph, heading, list item and table cell starts.
    block_starts: Vec<usize>,
    /// The last result of [`Self::find`] for each mark.
    found: HashMap<&'static str, Option<usize>>,
}

impl<'a> Prose<'a> {
    pub fn new(text: &'a str) -> Self {
        let (mut code_spans, mut code_blocks, mut block_starts) = (vec![], vec![], vec![]);
        // With its tags, an unclosed `<script>` would hide all later code from the parser.
        let without_tags = text.replace('<', "x");
        let options = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES;
        for (event, range) in Parser::new_ext(&without_tags, options).into_offset_iter() {
            match event {
                Event::Code(_) => code_spans.push(range),
                Event::Start(Tag::CodeBlock(_)) => code_blocks.push(range),
                Event::Start(Tag::Paragraph | Tag::Heading { .. } | Tag::Item | Tag::TableCell) => {
                    block_starts.push(range.start)
                }
                _ => {}
            }
        }
        Self { text, code_spans, code_blocks, block_starts, found: HashMap::new() }
    }

    pub fn is_in_code_span(&self, offset: usize) -> bool {
        holds(&self.code_spans, offset)
    }

    /// Whether a sign at `offset` may be markup: it is neither in code nor after a backslash.
    pub fn is_markup(&self, offset: usize) -> bool {
        let backslashes = self.text[..offset].bytes().rev().take_while(|&byte| byte == b'\\');
        !self.is_in_code_span(offset)
            && !holds(&self.code_blocks, offset)
            && backslashes.count() % 2 == 0
    }

    /// The number of the paragraph, heading, item or cell at `offset`.
    pub fn block_at(&self, offset: usize) -> usize {
        self.block_starts.partition_point(|&start| start <= offset)
    }

    /// The first `mark` at or after `from`, which must not decrease from call to call. Each stretch
    /// of text is searched once, however many openings lack their closing mark.
    pub fn find(&mut self, mark: &'static str, from: usize) -> Option<usize> {
        let known = self.found.get(mark).copied().filter(|at| at.is_none_or(|at| at >= from));
        let at = known.unwrap_or_else(|| self.text[from..].find(mark).map(|at| from + at));
        self.found.insert(mark, at);
        at
    }
}

fn holds(ranges: &[Range<usize>], offset: usize) -> bool {
    let first_reaching = ranges.partition_point(|range| range.end <= offset);
    ranges.get(first_reaching).is_some_and(|range| range.start <= offset)
}

/// Replaces ranges of a text. They may come in any order, but must not overlap.
pub(super) fn edited(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut end) = (String::new(), 0);
    for (range, replacement) in edits {
        result.extend([&text[end..range.start], &replacement]);
        end = range.end;
    }
    result + &text[end..]
}

/// The line's indentation, if only white space precedes `offset`. Callers copy it, so it is
/// limited in length, which bounds how much the text can grow.
pub(super) fn indentation_before(text: &str, offset: usize) -> Option<&str> {
    const DEEPEST: usize = 40;
    let spaces =
        text[..offset].bytes().rev().take(DEEPEST).take_while(|byte| b" \t".contains(byte));
    let start = offset - spaces.count();
    (start == 0 || text[..start].ends_with('\n')).then(|| &text[start..offset])
}

pub(super) fn ends_line(text: &str, offset: usize) -> bool {
    text[offset..].trim_start_matches([' ', '\t']).chars().next().is_none_or(|next| next == '\n')
}
