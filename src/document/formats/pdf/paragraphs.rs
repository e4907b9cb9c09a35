//! From lines to paragraphs, list items, code and table rows, across columns and pages.

use std::collections::HashSet;

use itertools::Itertools;
use regex::regex;

use super::lines::{Body, Line};
use super::span::Font;
use crate::document::formats::blocks::{CODE, PARAGRAPH, ROW, Role};
use crate::document::formats::section_numbers;

/// How many lines to each side show where a column ends.
const NEIGHBOURS: usize = 6;
/// How many footnotes, captions and the like may interrupt a paragraph.
const INTERRUPTIONS: usize = 12;

pub(super) struct Paragraph {
    pub role: Role,
    pub text: String,
    pub page: u32,
    pub font: Font,
    pub lines: usize,
    /// Whether no line is in the body's font.
    pub stands_out: bool,
    /// Whether it has the wide gaps of a table, or runs across the page's other text.
    pub is_irregular: bool,
    /// Whether extra space, or the start of a column, comes before it.
    pub is_set_off: bool,
    /// Whether it opens a column or a page.
    opens_column: bool,
}

impl Paragraph {
    /// "Table 2 shows" is a sentence, and not a caption.
    pub fn is_caption(&self) -> bool {
        regex!(r"^(?i:fig(ure|\.)?|tab(le|elle|\.)|abb(ildung|\.)|listing|algorithm)\s*[A-Z]?[\d.-]*\d([.:]|\s*$|\s+[^\p{Ll}])").is_match(&self.text)
    }
}

fn bullet(text: &str) -> Option<&str> {
    let found = regex!(r"^(?:[•◦▪▫■□●○‣⁃∙·➢►▶✓\u{e000}-\u{f8ff}]\s*|[-–*]\s+)").find(text)?;
    Some(&text[found.end()..])
}

fn is_numbered_item(text: &str) -> bool {
    regex!(r"^(?:\d{1,2}[.)]|\(?[a-z]\)|[a-z]\.|\((?:\d{1,2}|[ivx]+)\)|\[\d{1,3}\])\s")
        .is_match(text)
}

pub(super) fn ends_sentence(text: &str) -> bool {
    text.trim_end_matches(['"', '”', '’', ')']).ends_with(['.', '!', '?', ':', '。', '！', '？'])
}

pub(super) fn join(lines: &[Line], body: Body) -> Vec<Paragraph> {
    let (compounds, mut paragraphs) = (compounds(lines), Vec::<Paragraph>::new());
    // The left edges of the open lists, outermost first.
    let mut lists: Vec<f32> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let above = index.checked_sub(1).map(|above| &lines[above]);
        if let (Some(own), Some(above)) = (paragraphs.last_mut(), above)
            && continues(own, lines, index, body)
        {
            match (own.role, line.mark.zip(above.mark)) {
                (CODE, _) => own.text += &format!("\n{}", line.text),
                (ROW, Some((cell, before))) if cell != before => {
                    own.text += &format!(" | {}", line.text)
                }
                _ => append(&mut own.text, &line.text, &compounds),
            }
            own.lines += 1;
            own.stands_out &= line.stands_out(body);
            own.is_irregular |= line.has_columns;
            if own.font.is_monospace {
                own.font = line.font;
            }
            continue;
        }
        let (unmarked, mut role) = (bullet(&line.text), line.mark.map_or(PARAGRAPH, |it| it.role));
        if role == PARAGRAPH && (unmarked.is_some() || is_numbered_item(&line.text)) {
            lists.retain(|&left| {
                left < line.left - 0.5 * line.size() && line.left - left < 10.0 * line.size()
            });
            lists.push(line.left);
            role = Role::Item(lists.len());
        } else {
            lists.clear();
            if line.mark.is_none() && is_code(line, body) {
                role = CODE;
            }
        }
        let step = above.filter(|it| it.page == line.page).map(|it| it.baseline - line.baseline);
        let opens_column = step.is_none_or(|step| step < 0.0);
        paragraphs.push(Paragraph {
            role,
            text: unmarked
                .filter(|_| matches!(role, Role::Item(_)))
                .unwrap_or(&line.text)
                .to_owned(),
            page: line.page,
            font: line.font,
            lines: 1,
            stands_out: line.stands_out(body),
            is_irregular: line.has_columns || line.is_turned,
            is_set_off: opens_column
                || step.is_some_and(|step| {
                    step > 1.15 * body.leading * body.font.size().min(line.size())
                }),
            opens_column,
        });
    }
    paragraphs
}

fn is_code(line: &Line, body: Body) -> bool {
    line.font.is_monospace && !body.font.is_monospace
}

/// Whether the line at `index` belongs to `paragraph`, which ends with the line before.
fn continues(paragraph: &Paragraph, lines: &[Line], index: usize, body: Body) -> bool {
    let (above, line) = (&lines[index - 1], &lines[index]);
    if above.mark.is_some() || line.mark.is_some() {
        return above.mark.zip(line.mark).is_some_and(|(one, other)| one.block == other.block);
    }
    let size = line.size().max(above.size());
    let step = (above.baseline - line.baseline) / size;
    let is_below =
        above.page == line.page && step > 0.5 && above.left < line.right && line.left < above.right;
    let usual =
        if (size - body.font.size()).abs() < 1.0 { body.leading } else { body.leading.max(1.3) };
    let is_close = is_below && step < 1.13 * usual + 0.05;
    if paragraph.role == CODE {
        return is_code(line, body)
            && above.page == line.page
            && (0.0..2.2 * usual).contains(&step);
    }
    let is_mixed = !above.stands_out(body) && !line.stands_out(body);
    let has_other_size = (above.size() - line.size()).abs() > 0.1 * size
        && !is_mixed
        && !line.font.is_monospace
        && !above.font.is_monospace;
    if !is_close
        || has_other_size
        || bullet(&line.text).is_some()
        || above.is_turned != line.is_turned
        || above.has_columns && line.has_columns
    {
        return false;
    }
    let is_ended = ends_sentence(&above.text);
    if paragraph.stands_out
        && line.stands_out(body)
        && (paragraph.font == line.font || line.font.is_monospace)
        && paragraph.lines < 3
        && !is_ended
    {
        return section_numbers::split(&line.text).is_none() && !is_numbered_item(&line.text);
    }
    let word = line.text.split(' ').next().unwrap_or_default().chars().count().min(25) as f32;
    let width = (line.right - line.left) / line.text.chars().count().max(1) as f32;
    let has_room = column_end(lines, index - 1) - above.right > (word + 2.0) * width + size;
    let runs_on =
        line.text.starts_with(char::is_lowercase) && !is_ended && !is_numbered_item(&line.text);
    let is_indented = line.left - above.left > 0.6 * size;
    let is_item = matches!(paragraph.role, Role::Item(_));
    if paragraph.stands_out
        && !line.stands_out(body)
        && paragraph.font != line.font
        && !runs_on
        && !is_ended
    {
        return false;
    }
    if is_code(line, body) && (has_room || is_ended) {
        return false;
    }
    let starts_item = is_numbered_item(&line.text) && (is_ended || is_item);
    let leaves_list =
        is_item && is_ended && paragraph.lines > 1 && above.left - line.left > 0.6 * size;
    runs_on
        || !(has_room
            || starts_item
            || leaves_list
            || (is_indented && is_ended && !(is_item && paragraph.lines == 1)))
}

/// The right edge of the column of the line at `index`.
fn column_end(lines: &[Line], index: usize) -> f32 {
    let (own, near) = (
        &lines[index],
        lines.iter().take(index + NEIGHBOURS + 1).skip(index.saturating_sub(NEIGHBOURS)),
    );
    let is_in_column = |it: &&Line| {
        it.page == own.page
            && (it.left - own.left).abs() < 3.0 * own.size()
            && (it.size() - own.size()).abs() < 1.0
    };
    near.filter(is_in_column).map(|it| it.right).fold(own.right, f32::max)
}

/// The words that have a hyphen even within a line, in lower case.
fn compounds(lines: &[Line]) -> HashSet<String> {
    let words =
        lines.iter().flat_map(|line| line.text.split(' ')).filter(|word| word.contains('-'));
    let pairs = words.flat_map(|word| {
        word.trim_matches(|it: char| !it.is_alphanumeric()).split('-').tuple_windows()
    });
    pairs.map(|(first, second)| format!("{first}-{second}").to_lowercase()).collect()
}

/// Joins two lines, and a word that a hyphen divides between them.
fn append(text: &mut String, next: &str, compounds: &HashSet<String>) {
    let is_unspaced = |it: char| {
        ('\u{2e80}'..='\u{9fff}').contains(&it) || ('\u{ff00}'..='\u{ff65}').contains(&it)
    };
    let stem = text
        .strip_suffix(['-', '\u{ad}', '\u{2010}'])
        .filter(|stem| stem.ends_with(char::is_alphanumeric));
    if let Some(stem) = stem {
        let first = stem.rsplit(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
        let second = next.split(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
        let is_divided =
            stem.ends_with(char::is_alphabetic) && next.starts_with(char::is_lowercase);
        if text.ends_with('\u{ad}')
            || is_divided && !compounds.contains(&format!("{first}-{second}").to_lowercase())
        {
            text.truncate(stem.len());
        }
    } else if !(text.ends_with(is_unspaced) && next.starts_with(is_unspaced)) {
        text.push(' ');
    }
    *text += next;
}

/// Joins each paragraph that a column, a page, a float or a tag has cut in the middle of a sentence.
pub(super) fn mend(paragraphs: Vec<Paragraph>, body: Body) -> Vec<Paragraph> {
    let mut mended: Vec<Paragraph> = Vec::new();
    let is_prose = |it: &Paragraph| {
        matches!(it.role, PARAGRAPH | Role::Item(_)) && !it.is_irregular && it.font == body.font
    };
    for own in paragraphs {
        let is_lower = own.text.starts_with(char::is_lowercase);
        let recent = mended
            .iter_mut()
            .rev()
            .take(INTERRUPTIONS)
            .take_while(|it| !matches!(it.role, Role::Heading(_)));
        let mut opens_column = own.opens_column;
        let start = { recent }.find(|it| {
            let is_start = is_prose(it) && !it.is_caption();
            opens_column |= !is_start && it.opens_column;
            is_start
        });
        let is_cut = |start: &&mut Paragraph| {
            let is_long = start.lines > 1 || start.text.len() > 40;
            let may_follow = if is_lower {
                opens_column || !own.is_set_off
            } else {
                own.opens_column && !own.is_caption()
            };
            own.role == PARAGRAPH
                && is_prose(&own)
                && is_long
                && may_follow
                && !ends_sentence(&start.text)
        };
        match start.filter(is_cut) {
            Some(start) => append(&mut start.text, &own.text, &HashSet::new()),
            None => mended.push(own),
        }
    }
    mended
}
