//! Infers headings and list items from paragraphs, by their font, number or bullet.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Regex, regex};

use super::block::Block;
use crate::document::kind;

const MAX_HEADING_CHARACTERS: usize = 120;
const MAX_PLAIN_HEADING_WORDS: usize = 10;
/// The smallest ratio of a heading's font size to the body text's.
const LARGER: f32 = 1.15;
/// Inferred headings rank below `h6`.
const FIRST_RANK: usize = 7;
const MAX_RANKS: usize = 10;

/// The divisions of laws, contracts and filings, the widest first.
const DIVISIONS: [&str; 4] = [
    "part|title|book|annex|appendix|schedule|teil|partie|parte|anhang|annexe",
    "chapter|kapitel|chapitre|capítulo",
    "section|abschnitt|sección",
    r"article|art\.|artikel|artículo|articolo|item|rule|clause|§",
];

/// Makes list items of the paragraphs that start with a bullet, or that Word marks as items.
pub(super) fn find_items(blocks: &mut [Block]) {
    let bullet = regex!(r"^(?:[•·▪◦●○■‣]\s*|[o–-]\xA0{2}\s*)");
    // The bullet or number that Word writes before an item.
    let word_marker = regex!(r"^(?:\S|\(?[[:alnum:]]{1,4}[.)]) ?\xA0\s*");
    for block in blocks.iter_mut().filter(|block| block.kind == kind::PARAGRAPH && block.level == 0)
    {
        let level = block.text_style.list_level;
        let mark =
            level.and_then(|_| word_marker.find(&block.text)).or_else(|| bullet.find(&block.text));
        let length = mark.map_or(0, |mark| mark.len());
        // A bold line with a number is a heading, also where Word counts it as an item.
        let is_heading =
            block.text_style.is_bold && block.text.starts_with(|c: char| c.is_ascii_digit());
        let is_item = level.is_some() || length > 0 && !block.text.contains('\n');
        if is_item && !is_heading && length < block.text.len() {
            let mark: String = block.text.drain(..length).collect();
            let mark = mark.trim_end();
            block.number = mark.ends_with(['.', ')']).then(|| mark.to_owned());
            block.kind = kind::LIST_ITEM;
            // The stated level counts first, and the indent among items of one level.
            block.level = 10_000 * usize::from(level.unwrap_or(1))
                + block.text_style.indent.clamp(0.0, 9_999.0) as usize;
        }
    }
}

/// How much a line stands out. Sorting by these fields, in order, gives the headings' ranks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Prominence {
    /// The font size in whole points.
    size: Reverse<u32>,
    /// From 0 for the widest division; `usize::MAX` without a number.
    depth: usize,
    is_in_capitals: Reverse<bool>,
}

struct Candidate {
    index: usize,
    prominence: Prominence,
    /// How many of three cues the line has: a larger font, bold, and a number.
    cues: usize,
    is_styled: bool,
}

impl Candidate {
    fn is_numbered(&self) -> bool {
        self.prominence.depth < usize::MAX
    }
}

/// Makes headings of short lines that stand out. Where a page has real headings for its sections,
/// a line must both stand out and have a number.
pub(super) fn find_headings(blocks: &mut Vec<Block>) {
    let has_sections = blocks.iter().filter(|block| block.is_heading()).count() > 1;
    if !has_sections {
        split_off_bold_lines(blocks);
    }
    let body = Body::of(blocks);
    let lines = (0..blocks.len()).filter_map(|index| candidate(blocks, index, &body)).collect_vec();
    let heads_something = |&(place, line): &(usize, &Candidate)| {
        // A run of numbered lines is a list or a table of contents.
        let is_peer = |other: &Candidate| {
            other.index.abs_diff(line.index) == 1 && other.prominence == line.prominence
        };
        let around = [place.checked_sub(1), Some(place + 1)].into_iter().flatten();
        let is_in_run = around.filter_map(|place| lines.get(place)).any(is_peer);
        let Some(next) = blocks.get(line.index + 1) else { return false };
        let is_next_peer = number_depth(&next.text) == Some(line.prominence.depth);
        line.is_styled || !is_in_run && !is_next_peer
    };
    let found = lines.iter().enumerate().filter(heads_something).map(|(_, line)| line);
    let mut found =
        found.filter(|line| !has_sections || line.is_styled && line.is_numbered()).collect_vec();
    // A single line with a single cue is more likely emphasis than a heading.
    if let [only] = found[..]
        && only.cues < 2
    {
        found.clear();
    }
    let ranks =
        found.iter().map(|line| line.prominence).sorted().dedup().take(MAX_RANKS).collect_vec();
    for line in found {
        let block = &mut blocks[line.index];
        block.text = one_line(block);
        block.level = FIRST_RANK + ranks.partition_point(|&rank| rank < line.prominence);
        block.kind = kind::TITLE;
    }
}

/// Gives a bold first line a block of its own, so that it may head the rest of its paragraph.
fn split_off_bold_lines(blocks: &mut Vec<Block>) {
    for mut block in std::mem::take(blocks) {
        if block.kind == kind::PARAGRAPH
            && block.level == 0
            && let Some(text_style) =
                block.first_line.filter(|line| line.is_bold && !block.text_style.is_bold)
            && let Some((line, rest)) = block.text.split_once('\n')
            && !ends_clause(line)
        {
            blocks.push(Block { text_style, ..Block::new(kind::PARAGRAPH, line.to_owned(), 0) });
            block.text = rest.to_owned();
        }
        blocks.push(block);
    }
}

/// The font of most of the text.
struct Body {
    size: u32,
    is_bold: bool,
}

impl Body {
    fn of(blocks: &[Block]) -> Self {
        let mut bytes = BTreeMap::new();
        // Only blocks that cannot be headings count as body text.
        let is_prose = |block: &&Block| match block.kind {
            kind::PARAGRAPH => {
                block.text.len() > MAX_HEADING_CHARACTERS || ends_clause(&block.text)
            }
            other => other == kind::LIST_ITEM,
        };
        let mut prose = blocks.iter().filter(is_prose).collect_vec();
        if prose.is_empty() {
            prose = blocks.iter().filter(|block| !block.is_heading()).collect();
        }
        for block in prose {
            *bytes
                .entry((block.text_style.size.round() as u32, block.text_style.is_bold))
                .or_insert(0) += block.text.len();
        }
        let (size, is_bold) =
            bytes.into_iter().max_by_key(|&(_, bytes)| bytes).unwrap_or_default().0;
        Self { size, is_bold }
    }
}

fn candidate(blocks: &[Block], index: usize, body: &Body) -> Option<Candidate> {
    let block = &blocks[index];
    // Filings set a heading's number and its words in the cells of a table of one row.
    let is_lone_row = || {
        let is_row =
            |other: Option<&Block>| other.is_some_and(|other| other.kind == kind::TABLE_ROW);
        block.kind == kind::TABLE_ROW
            && !is_row(blocks[..index].last())
            && !is_row(blocks.get(index + 1))
    };
    if block.level > 0
        || block.text_style.is_link
        || block.kind != kind::PARAGRAPH && !is_lone_row()
    {
        return None;
    }
    if block.text.chars().nth(MAX_HEADING_CHARACTERS).is_some() || block.text.lines().count() > 2 {
        return None;
    }
    let (text, size) = (one_line(block), block.text_style.size.round() as u32);
    let depth = number_depth(&text);
    let is_division = depth.is_some_and(|depth| depth < DIVISIONS.len());
    let is_paragraph = block.kind == kind::PARAGRAPH;
    let is_larger = is_paragraph && size as f32 >= LARGER * body.size as f32;
    let is_bold = block.text_style.is_bold && !body.is_bold;
    let (is_styled, words) = (is_larger || is_bold, text.split(' ').count());
    let is_in_capitals = depth.is_none()
        && !text.contains(char::is_lowercase)
        && text.matches(char::is_uppercase).count() > 3;
    let is_heading = if is_styled {
        !ends_clause(&text)
            || is_division && words <= 2 * MAX_PLAIN_HEADING_WORDS
            || depth.is_some() && words <= 4
    } else if is_in_capitals {
        let heads_prose = blocks.get(index + 1).is_some_and(|next| ends_clause(&next.text));
        is_paragraph && heads_prose && words <= MAX_PLAIN_HEADING_WORDS && !ends_clause(&text)
    } else {
        depth.is_some()
            && (is_paragraph || is_division)
            && words <= MAX_PLAIN_HEADING_WORDS
            && (!ends_clause(&text) || is_division && words <= 2)
    };

    let prominence = Prominence {
        size: Reverse(if is_larger { size } else { body.size }),
        depth: depth.unwrap_or(usize::MAX),
        is_in_capitals: Reverse(is_in_capitals),
    };
    let cues = [is_larger, is_bold, depth.is_some()].into_iter().filter(|&cue| cue).count();
    (is_heading && text.contains(char::is_alphabetic)).then_some(Candidate {
        index,
        prominence,
        cues,
        is_styled,
    })
}

fn one_line(block: &Block) -> String {
    let is_border = |word: &&str| block.kind == kind::TABLE_ROW && *word == "|";
    block.text.split_whitespace().filter(|word| !is_border(word)).join(" ")
}

fn ends_clause(text: &str) -> bool {
    text.trim_end_matches(['"', '”', '’', ')'])
        .ends_with(['.', ',', ';', ':', '!', '。', '，', '！', '：'])
}

/// The depth of the section that the number at the start of `text` opens, from 0 for a part.
fn number_depth(text: &str) -> Option<usize> {
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        let names = DIVISIONS.iter().map(|names| format!("({names})")).join("|");
        let number = r"(?:[0-9]+(?:\.[0-9]+)*[A-Za-z]?|[IVXLC]+|[A-Z])";
        // A word in lower case after the number would go on with a sentence.
        let pattern = format!(r"^(?i:{names})\s+{number}(?:[.:]?$|[.:]?\s+[^\p{{Ll}}\s])");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let chinese =
        regex!(r"^第[0-9０-９一二三四五六七八九十百千零]+(?:([编編部])|(章)|([节節])|([条條]))");
    let decimal = regex!(r"^([0-9]{1,2}(?:\.[0-9]{1,2})+\.?|[0-9]{1,2}\.|[IVX]+\.)\s+\p{Lu}");
    if let Some(found) = NAMED.captures(text).or_else(|| chinese.captures(text)) {
        return found.iter().skip(1).position(|division| division.is_some());
    }
    let number = decimal.captures(text)?.get(1)?.as_str();
    Some(DIVISIONS.len() + number.trim_end_matches('.').matches('.').count())
}
