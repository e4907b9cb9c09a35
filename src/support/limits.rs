//! The limits on the size of each kind of input. `docs/limits.md` compares them with real sizes.

use indicatif::HumanCount;

use super::error::{Result, require};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

pub(crate) const DOCUMENT_BYTES: Limit = Limit::bytes(64 * MIB, "a document or a JSON line");
pub(crate) const NODES: Limit = Limit::of(100_000, "nodes", "a document");
pub(crate) const NODE_BYTES: Limit = Limit::bytes(8 * MIB, "the text of a node");
pub(crate) const QUESTION_BYTES: Limit = Limit::bytes(MIB, "a question");
/// The JATS and recipe readers recurse, and many steps walk from a node up to the root.
pub(crate) const NESTING: Limit = Limit::of(200, "levels", "a document's tree, XML or TOML");
/// Tags that are never closed nest deeply on real pages. Each tag costs the parser its depth.
pub(crate) const HTML_NESTING: Limit = Limit::of(1_000, "levels", "HTML");
/// Bounds a parser's memory, since it builds its whole tree before any node can be counted.
pub(crate) const MARKUP: Limit = Limit::of(1_000_000, "pieces of markup", "a document");
pub(crate) const PAGES: Limit = Limit::of(10_000, "pages", "a PDF");
pub(crate) const TEXT_RUNS: Limit = Limit::of(10_000_000, "runs of text", "a PDF");
const JSON_VALUES: Limit = Limit::of(4_000_000, "values", "an ITG document or a JSON line");
/// The HTML and XML parsers take quadratic time in a tag's attributes.
pub(crate) const ATTRIBUTES: Limit = Limit::of(1_000, "attributes", "a tag");

pub(crate) const FILE_BYTES: Limit = Limit::bytes(256 * MIB, "a data file or a pipe");
pub(crate) const JSON_LINES_BYTES: Limit = Limit::bytes(4 * GIB, "a JSON Lines file");
pub(crate) const LINES: Limit = Limit::of(2_000_000, "lines", "a table, list or JSON Lines file");

pub(crate) const ARCHIVE_BYTES: Limit = Limit::bytes(16 * GIB, "a download or an unpacked archive");
pub(crate) const ARCHIVE_EXPANSION: Limit =
    Limit::of(200, "times its size", "an archive that unpacks to over 64 MiB");
/// Up to this size any compression ratio is allowed, since small repetitive files do no harm.
pub(crate) const ARCHIVE_BYTES_AT_ANY_EXPANSION: usize = 64 * MIB;
pub(crate) const ARCHIVE_ENTRIES: Limit = Limit::of(250_000, "entries", "an archive");
/// Unlike an archive's files, its headers are held in memory.
pub(crate) const ARCHIVE_HEADER_BYTES: Limit = Limit::bytes(MIB, "a header in an archive");

pub(crate) const RECIPE_BYTES: Limit = Limit::bytes(256 * KIB, "a recipe or sweep file");
pub(crate) const EXTENDED_FILES: Limit = Limit::of(100, "files", "what one file extends");
/// Every profile is checked whenever the recipe is loaded.
pub(crate) const PROFILES: Limit = Limit::of(100, "profiles", "a recipe");
pub(crate) const RUNS: Limit = Limit::of(10_000, "runs", "a sweep");

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub most: usize,
    /// The unit's name in messages, or `None` for bytes.
    unit: Option<&'static str>,
    scope: &'static str,
}

impl Limit {
    const fn of(most: usize, unit: &'static str, scope: &'static str) -> Self {
        Self { most, unit: Some(unit), scope }
    }

    const fn bytes(most: usize, scope: &'static str) -> Self {
        Self { most, unit: None, scope }
    }

    /// Fails if `amount` is over the limit. The caller adds the file or place to the error.
    pub fn check(self, amount: usize) -> Result<()> {
        require!(amount <= self.most, "{}", self.refusal());
        Ok(())
    }

    /// Checks the number of `items`, and stops counting once it is over the limit.
    pub fn check_count(self, items: impl Iterator) -> Result<()> {
        self.check(items.take(self.most + 1).count())
    }

    pub fn refusal(self) -> String {
        format!("more than {}, the limit for {}", self.amount(), self.scope)
    }

    fn amount(self) -> String {
        match (self.unit, self.most) {
            (Some(unit), most) => format!("{} {unit}", HumanCount(most as u64)),
            (None, most @ GIB..) => format!("{} GiB", most / GIB),
            (None, most @ MIB..) => format!("{} MiB", most / MIB),
            (None, most) => format!("{} KiB", most / KIB),
        }
    }
}

/// Bounds the memory that parsing takes: a comma or a bracket comes before every value.
pub(crate) fn check_json(text: &str) -> Result<()> {
    DOCUMENT_BYTES.check(text.len())?;
    if text.len() <= JSON_VALUES.most {
        return Ok(());
    }
    JSON_VALUES.check_count(text.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_states_each_limit() {
        let manual = include_str!("../../docs/limits.md").to_lowercase();
        for limit in [
            DOCUMENT_BYTES,
            NODES,
            NODE_BYTES,
            QUESTION_BYTES,
            NESTING,
            HTML_NESTING,
            MARKUP,
            PAGES,
            TEXT_RUNS,
            JSON_VALUES,
            ATTRIBUTES,
            FILE_BYTES,
            JSON_LINES_BYTES,
            LINES,
            ARCHIVE_BYTES,
            ARCHIVE_EXPANSION,
            ARCHIVE_ENTRIES,
            ARCHIVE_HEADER_BYTES,
            RECIPE_BYTES,
            EXTENDED_FILES,
            PROFILES,
            RUNS,
        ] {
            let row = format!("| {} | {} |", limit.scope, limit.amount());
            assert!(manual.contains(&row.to_lowercase()), "docs/limits.md lacks `{row}`");
            assert!(limit.check(limit.most).is_ok() && limit.check(limit.most + 1).is_err());
        }
    }
}
