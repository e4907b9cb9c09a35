//! Headings that were made by hand, with bold, large or capital letters, in a file without others.

use itertools::Itertools;

use crate::document::formats::blocks::{Block, PARAGRAPH, Role};
use crate::document::formats::section_numbers;

const MOST_WORDS: usize = 15;

/// How a paragraph outside any table looks.
pub(super) struct Look {
    /// The index of its block.
    pub block: usize,
    pub is_bold: bool,
    pub is_centred: bool,
    /// In half points, or 0 for the default.
    pub size: u32,
}

pub(super) fn promote(blocks: &mut [Block], looks: &[Look]) {
    let weights = looks.iter().map(|it| (it.size, blocks[it.block].text.len()));
    let usual =
        weights.into_grouping_map().sum().into_iter().max_by_key(|&(size, text)| (text, size));
    // Word's default size is 10 to 12 points.
    let usual = usual.map_or(0, |(size, _)| if size == 0 { 24 } else { size });
    let prominence = |look: &Look| {
        let Block { text, role, .. } = &blocks[look.block];
        let is_capital = text.chars().filter(|it| it.is_uppercase()).nth(3).is_some()
            && !text.contains(char::is_lowercase);
        let number = section_numbers::split(text).map(|(level, _)| level);
        let is_short =
            text.split(' ').count() <= MOST_WORDS && !text.ends_with(['.', ',', ';', '!']);
        let is_caption = regex::regex!(r"(?i)^(fig(ure|\.)?|table)\s*\d").is_match(text);
        let may_head = *role == PARAGRAPH || (matches!(role, Role::Item(_)) && number.is_some());
        let stands_out = look.is_bold || is_capital || look.size > usual + 1;
        (may_head && is_short && stands_out && !is_caption && text.contains(char::is_alphabetic))
            .then_some((look.block, (look.size.max(usual), look.is_centred, is_capital), number))
    };
    let found = looks.iter().filter_map(prominence).collect_vec();
    // In a form or a list of names, looking different is the rule.
    if found.len() > looks.len() * 2 / 3 {
        return;
    }
    let kinds = found.iter().map(|it| it.1).unique().sorted().collect_vec();
    for (block, kind, number) in found {
        let above = kinds.len() - kinds.partition_point(|other| *other <= kind);
        blocks[block].role = Role::Heading(10 * above + number.unwrap_or(1));
    }
}
