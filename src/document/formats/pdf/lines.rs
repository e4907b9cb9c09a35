//! From spans to lines of text.

use std::collections::BTreeMap;

use itertools::Itertools;
use regex::{Captures, regex};
use unicode_normalization::UnicodeNormalization;

use super::span::{Font, Mark, Span};
use crate::document::formats::scripts::Script;

/// The gap between two words, in font sizes.
const SPACE: f32 = 0.15;
/// A gap that only a table or a tab stop leaves.
const COLUMN_GAP: f32 = 2.0;

#[derive(Clone)]
pub(super) struct Line {
    pub text: String,
    pub page: u32,
    pub left: f32,
    pub right: f32,
    pub baseline: f32,
    /// The font of most letters. Monospace counts only if the line has no other.
    pub font: Font,
    /// Every font with a letter or digit, and their number.
    pub fonts: Vec<(Font, usize)>,
    /// Whether there is a wide gap after more than a number or a bullet.
    pub has_columns: bool,
    pub is_turned: bool,
    pub mark: Option<Mark>,
}

/// How the running text is set.
#[derive(Clone, Copy)]
pub(super) struct Body {
    pub font: Font,
    /// The distance between its lines, in font sizes.
    pub leading: f32,
}

fn commonest<T: Ord>(weighted: impl Iterator<Item = (T, usize)>) -> Option<T> {
    let mut sums = BTreeMap::new();
    weighted.for_each(|(key, weight)| *sums.entry(key).or_insert(0) += weight);
    sums.into_iter().max_by_key(|&(_, sum)| sum).map(|(key, _)| key)
}

impl Body {
    pub fn of<'a>(lines: impl Iterator<Item = &'a Line> + Clone) -> Self {
        // Code and tables may outweigh the prose.
        let weight =
            |it: &Line| it.text.len() * if it.font.is_monospace || it.has_columns { 1 } else { 8 };
        let font =
            commonest(lines.clone().map(|line| (line.font, weight(line)))).unwrap_or_default();
        let pairs =
            lines.tuple_windows().filter(|(above, below)| above.font == font && below.font == font);
        let steps = pairs.map(|(above, below)| {
            let step = (above.baseline - below.baseline) / font.size();
            // Only a sentence that runs on shows the distance within a paragraph.
            ((20.0 * step).round() as i32, if above.text.ends_with(['.', ':']) { 0 } else { 1 })
        });
        let leading =
            commonest(steps.filter(|&(step, weight)| (16..=60).contains(&step) && weight > 0));
        Self { font, leading: leading.map_or(1.2, |step| step as f32 / 20.0) }
    }
}

impl Line {
    pub fn size(&self) -> f32 {
        self.font.size()
    }

    /// Whether next to none of the line is in the body's font.
    pub fn stands_out(&self, body: Body) -> bool {
        let letters = |only_body: bool| -> usize {
            self.fonts.iter().filter(|it| !only_body || it.0 == body.font).map(|it| it.1).sum()
        };
        10 * letters(true) < letters(false)
    }
}

pub(super) fn of_page(spans: &[Span], page: u32) -> Vec<Line> {
    let mut rows: Vec<Vec<&Span>> = Vec::new();
    // The largest span of the current row, since superscripts leave its baseline.
    let mut main: Option<&Span> = None;
    for span in spans {
        let row = rows.last_mut().zip(main).filter(|(row, main)| continues(row, main, span));
        match row {
            Some((row, old)) => {
                main = Some(if span.font.size() > old.font.size() && !is_blank(span) {
                    span
                } else {
                    old
                });
                row.push(span);
            }
            None if is_blank(span) => {}
            None => {
                rows.push(vec![span]);
                main = Some(span);
            }
        }
    }
    rows.into_iter().map(|row| line(row, page)).filter(|line| !line.text.is_empty()).collect()
}

fn is_blank(span: &Span) -> bool {
    span.text.trim().is_empty()
}

fn is_right_to_left(text: &str) -> bool {
    !text.is_ascii() && regex!(r"[\p{Hebrew}\p{Arabic}]").is_match(text)
}

fn continues(row: &[&Span], main: &Span, span: &Span) -> bool {
    let (last, size) = (row[row.len() - 1], main.font.size().max(span.font.size()));
    let moves_on = span.left > last.left - size
        || [main, last, span].iter().any(|it| is_right_to_left(&it.text));
    let is_other_block = span.mark.zip(main.mark).is_some_and(|(own, other)| own != other);
    (span.baseline - main.baseline).abs() < 0.55 * size
        && moves_on
        && !is_other_block
        && span.is_turned == main.is_turned
}

fn line(mut spans: Vec<&Span>, page: u32) -> Line {
    let reads_leftwards = 2 * spans
        .iter()
        .filter(|it| is_right_to_left(&it.text))
        .map(|it| it.text.len())
        .sum::<usize>()
        > spans.iter().map(|it| it.text.len()).sum();
    let must_reverse =
        reads_leftwards && !spans.iter().all(|span| span.is_logical || is_blank(span));
    if must_reverse {
        spans.sort_by(|one, other| one.left.total_cmp(&other.left));
    }
    let letters = |span: &Span| span.text.chars().filter(|it| it.is_alphanumeric()).count();
    let mut fonts = BTreeMap::new();
    spans.iter().for_each(|span| *fonts.entry(span.font).or_insert(0) += letters(span));
    let most =
        fonts.iter().max_by_key(|&(font, &letters)| (letters > 0, !font.is_monospace, letters));
    let mut font = most.map(|(font, _)| *font).unwrap_or_default();
    let baseline = spans.iter().find(|span| span.font == font).map_or(0.0, |span| span.baseline);

    let (mut text, mut has_columns, mut last) = (String::new(), false, None::<&Span>);
    for &span in &spans {
        let gap = last.map_or(0.0, |last| span.left - last.right) / font.size();
        // Text is made bold by printing it again, a little to the side.
        if last.is_some_and(|it| {
            it.text == span.text && (it.left - span.left).abs() < 0.1 * font.size()
        }) {
            font.is_bold |= letters(span) > 0;
            continue;
        }
        has_columns |= gap > COLUMN_GAP
            && !is_blank(span)
            && text.chars().filter(|it| it.is_alphabetic()).nth(3).is_some();
        text.extend((gap > SPACE && !text.ends_with(' ')).then_some(' '));
        let is_raised =
            span.baseline - baseline > 0.2 * font.size() && span.font.size() < 0.85 * font.size();
        if is_raised && !text.is_empty() && !text.ends_with(' ') && !must_reverse {
            text += &Script { is_raised, text: span.text.clone() }.marked(None);
        } else {
            // A footnote's number stands apart from its first word.
            let gap = if is_raised && text.is_empty() { " " } else { "" };
            text += &format!("{}{gap}", span.text);
        }
        last = Some(span).filter(|span| !is_blank(span)).or(last);
    }
    let edges = spans.iter().filter(|span| !is_blank(span)).flat_map(|it| [it.left, it.right]);
    let (left, right) = edges.minmax().into_option().unwrap_or_default();
    Line {
        text: tidy(&if must_reverse { in_reading_order(&text) } else { text }),
        page,
        left,
        right,
        baseline,
        font,
        fonts: fonts.into_iter().filter(|&(_, letters)| letters > 0).collect(),
        has_columns,
        is_turned: spans[0].is_turned,
        mark: spans.iter().find_map(|span| span.mark),
    }
}

/// Reverses a line that was drawn from left to right, but not its numbers and Latin words.
fn in_reading_order(drawn: &str) -> String {
    let pieces =
        regex!(r"[\p{Latin}\d](?:[\p{Latin}\d .,:/-]*[\p{Latin}\d])?|(?s:.)").find_iter(drawn);
    pieces.map(|piece| piece.as_str()).collect_vec().into_iter().rev().collect()
}

/// Spells out ligatures, and puts the accents that TeX draws apart on their letters.
fn tidy(text: &str) -> String {
    let text = text.replace(|it: char| it.is_control(), " ");
    if text.is_ascii() {
        return text.trim().to_owned();
    }
    let plain = regex!(r"[\u{fb00}-\u{fdff}\u{fe70}-\u{fefc}]|([´¨ˆ˜¸ˇ˘˚])(\p{L})").replace_all(
        &text,
        |found: &Captures| {
            let Some((accent, letter)) = found.get(1).zip(found.get(2)) else {
                return found[0].nfkc().collect::<String>();
            };
            let accent = accent.as_str().replace('ˆ', "\u{302}").replace('ˇ', "\u{30c}");
            letter
                .as_str()
                .replace('ı', "i")
                .chars()
                .chain(accent.nfkd().filter(|&it| it != ' '))
                .nfc()
                .collect()
        },
    );
    plain.trim().to_owned()
}
