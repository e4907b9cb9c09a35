//! Plain text, in which paragraphs have to be inferred from blank lines and line lengths.

use anyhow::{bail, ensure};
use itertools::Itertools;
use regex::regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text_buffer::{Gap, TextBuffer};
use super::{Format, decode_text};
use crate::Result;
use crate::document::{Document, Outline, kind};
use crate::support::{files, limits};

/// Plain text, with blank lines between its paragraphs or with one to a line. The file's name is its title.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct PlainText {}

impl Format for PlainText {
    fn endings(&self) -> &[&str] {
        &[".txt"]
    }

    fn parse(&self, bytes: &[u8], id: &str) -> Result<Document> {
        let text = normalize_lines(&decode_text(bytes)?)?;
        let mut outline = Outline::new(id, id);
        let (is_blank, mut count) = (|line: &&str| line.trim().is_empty(), 0);
        let filled_lines = text.lines().filter(|line| !is_blank(line)).count();
        for (_, run) in text.lines().chunk_by(is_blank).into_iter().filter(|(blank, _)| !blank) {
            let run = run.collect_vec();
            let (layout, mut words) = (Layout::of(&run, filled_lines), TextBuffer::default());
            let mut is_in_item = false;
            for (index, line) in run.iter().enumerate() {
                is_in_item |= starts_item(line);
                words.append_verbatim(line.trim());
                words.separate(Gap::Wrap);
                if run.get(index + 1).is_none_or(|next| layout.divides(line, next, is_in_item)) {
                    (count, is_in_item) = (count + 1, false);
                    limits::NODES.check(count)?;
                    outline.block(kind::PARAGRAPH, &words.take());
                }
            }
        }
        outline.finish()
    }
}

/// Hardly anyone wraps text at more columns than this.
const WIDEST_WRAP: usize = 100;

/// What the line ends mean in a run of lines between blank ones.
#[derive(Clone, Copy)]
enum Layout {
    /// The run is one paragraph, since this file separates its paragraphs by blank lines.
    OneParagraph,
    /// Lines are wrapped at this width, so a paragraph ends at a line that is clearly shorter.
    Wrapped(usize),
    /// Each line is a paragraph.
    Unwrapped,
}

impl Layout {
    fn of(run: &[&str], lines_in_file: usize) -> Self {
        let width = run.iter().map(|line| width_of(line)).max().unwrap_or(0);
        // Chinese and Japanese have no lower case to show that a sentence goes on.
        let is_cut = |line: &str| {
            line.trim_end().ends_with(is_wide) && !ends_sentence(line) && !has_room(line, "", width)
        };
        let wraps = run.windows(2).filter(|two| goes_on(two[0], two[1]) || is_cut(two[0])).count();
        // Wrapped text breaks many lines in mid-sentence: a quarter, or half if the lines are very long.
        let lines_per_wrap = if width <= WIDEST_WRAP { 4 } else { 2 };
        if width <= WIDEST_WRAP && 3 * run.len() <= 2 * lines_in_file {
            Self::OneParagraph
        } else if wraps * lines_per_wrap >= run.len() - 1 {
            Self::Wrapped(width)
        } else {
            Self::Unwrapped
        }
    }

    /// Whether a paragraph ends between two lines.
    fn divides(self, line: &str, next: &str, is_in_item: bool) -> bool {
        if starts_item(next) && (is_in_item || ends_sentence(line)) {
            return true;
        }
        let opens = |first: char| first.is_alphanumeric() && !first.is_lowercase();
        let may_divide = !goes_on(line, next)
            && (ends_sentence(line) || next.trim_start().starts_with(opens) || starts_item(next));
        let indent = |line: &str| line.len() - line.trim_start().len();
        match self {
            Self::OneParagraph => false,
            Self::Wrapped(width) => {
                let is_indented = ends_sentence(line) && !is_in_item && indent(next) > indent(line);
                may_divide && (is_indented || has_room(line, next, width))
            }
            Self::Unwrapped => may_divide,
        }
    }
}

/// Whether the first word of `next` would have fitted on `line` with room to spare.
fn has_room(line: &str, next: &str, width: usize) -> bool {
    let word = next.trim_start().split(|c: char| c.is_whitespace() || is_wide(c)).next();
    100 * (width_of(line) + 1 + word.map_or(0, width_of)) < 85 * width
}

fn is_wide(character: char) -> bool {
    matches!(character, '\u{2e80}'..='\u{9fff}' | '\u{ff01}'..='\u{ff60}')
}

fn width_of(line: &str) -> usize {
    line.trim_end().chars().map(|character| 1 + usize::from(is_wide(character))).sum()
}

fn ends_sentence(line: &str) -> bool {
    let line = line
        .trim_end()
        .trim_end_matches(['"', '\'', ')', ']', '”', '’', '»', '“', '」', '』', '）']);
    line.ends_with(['.', '!', '?', ':', '…', '。', '！', '？', '：', '؟', '।'])
}

/// Whether a sentence plainly continues from `line` to `next`.
fn goes_on(line: &str, next: &str) -> bool {
    let is_lower = next.trim_start().starts_with(char::is_lowercase) && !starts_item(next);
    !ends_sentence(line) && (is_lower || line.trim_end().ends_with([',', '，', '、']))
}

fn starts_item(line: &str) -> bool {
    let marker = regex!(r"^\s*(?:[-*•]|\(?(?:[0-9]{1,3}|[a-z])\)|[0-9]{1,3}\.)\s");
    marker.is_match(line)
}

/// Turns all line ends into `\n`. Also refuses empty and binary files, since HTML, Markdown and
/// plain text have no syntax errors that would show them.
pub(super) fn normalize_lines(text: &str) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if let Some(line) = text.find('\0').map(|offset| files::line_at(&text, offset)) {
        bail!("line {line}: a zero byte, so this is not UTF-8 text; save the file as UTF-8");
    }
    ensure!(!text.trim().is_empty(), "the document is empty");
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_divide_paragraphs_whatever_the_line_ends() {
        let text = "\n# One\n  <b>two</b> \n \t\n\n- three\n";
        for end in ["\n", "\r\n", "\r"] {
            assert_eq!(
                PlainText {}.parse_text(&text.replace('\n', end), "notes").unwrap().outline(),
                "[article-title] notes\n  [p] # One <b>two</b>\n  [p] - three\n"
            );
        }
    }

    /// `|` marks the line ends that end a paragraph, and `/` those that do not.
    #[test]
    fn line_ends_divide_paragraphs_unless_they_only_wrap_them() {
        for marked in [
            "The shop opens at nine. Members sign the book.|Offcuts go into the green bin.|Dogs wait outside.",
            "Rules||Opening hours|We open at nine.|“Dogs wait outside.”|2024 brings changes.",
            "The shop opens at nine on weekdays and/at ten on Saturdays, as it always did./Members sign the book when they come/and go.|Offcuts go into the green bin by the/door.",
            "  The shop opens at nine on weekdays and/at ten on Saturdays, as it always has.|  Members sign the book when they come/and go.",
            &format!("Dear all,/we open.|{0}|{0}|{0}", "We open at nine. ".repeat(8).trim()),
            "One sentence./Another sentence.||A third./A fourth.",
            "Bring:|- a saw|- a plane that has/  been sharpened|2. glue||It runs from 9/- 5.",
            "本产品自购买之日起保修_两年，电池的保修期为六_个月。|请保留发票。",
            "本产品保修两年。|电池保修六个月。",
        ] {
            let text = marked.replace(['|', '/', '_'], "\n");
            let document = PlainText {}.parse_text(&text, "a").unwrap();
            let texts = document.reading_order()[1..].iter().map(|&id| document.node(id).text());
            let paragraphs = marked.split('|').filter(|paragraph| !paragraph.is_empty());
            let joined = |lines: &str| lines.replace('_', "").split('/').map(str::trim).join(" ");
            assert_eq!(texts.collect_vec(), paragraphs.map(joined).collect_vec());
        }
    }

    #[test]
    fn empty_and_binary_files_are_refused() {
        let error = |text| PlainText {}.parse_text(text, "a").unwrap_err().to_string();
        assert_eq!(error(" \r\n"), "the document is empty");
        assert!(error("a\nb\0").starts_with("line 2: a zero byte"));
    }
}
