//! What a heading's own text says of its level, where a file marks none.

use regex::regex;

use super::blocks::{Block, Role};

/// The level that the number at the start of `text` stands for, and the text after the number.
pub(super) fn split(text: &str) -> Option<(usize, &str)> {
    let named = regex!(
        r"^(?i:chapter|part|appendix|annex|article|section|kapitel|anhang|chapitre|cap[ií]tulo)\s+(\d+(?:\.\d+)*|[IVX]+|[A-Z])\b[.:]?\s*"
    );
    let bare = regex!(r"^(\d{1,2}(?:\.\d{1,2})*|[A-Z](?:\.\d{1,2})+|[IVX]+\.)[.)]?\s+");
    let found = named.captures(text).or_else(|| bare.captures(text))?;
    let level = found[1].trim_end_matches('.').split('.').count();
    Some((level, &text[found.get_match().end()..]))
}

/// Whether this heading stands at the top level of a paper or a book, though it has no number.
pub(super) fn is_standard(text: &str) -> bool {
    regex!(
        r"(?i)^(abstract|summary|preface|foreword|(table of )?contents|acknowledge?ments?|references|bibliography|index|glossary|appendi(x|ces))$"
    )
    .is_match(text)
}

/// Ranks the headings by their numbers, if all have one rank. One without a number comes below the
/// last with one.
pub(super) fn rank_flat_headings(blocks: &mut [Block]) {
    let mut roles = blocks.iter().filter(|block| block.is_heading()).map(|block| block.role);
    if roles.next().is_none_or(|first| roles.any(|role| role != first)) {
        return;
    }
    let mut numbered = 0;
    for block in blocks.iter_mut().filter(|block| block.is_heading()) {
        let own = split(&block.text).map(|(level, _)| level);
        numbered = own.unwrap_or(if is_standard(&block.text) { 0 } else { numbered });
        block.role = Role::Heading(own.unwrap_or(numbered + 1));
    }
}
