//! The bracketed `.dis` format of the RST Discourse Treebank and GUM.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, bail, ensure};
use regex::{Captures, Regex};

use super::{DiscourseTree, Join, Nuclearity, Relation};
use crate::Result;
use crate::support::error::Blame;
use crate::support::wording::excerpt;
use crate::support::{files, limits};

/// One token of a file. A leaf's text may hold unescaped brackets, so only `_!)` ends the text.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xis)
        \( \s* text \s+ _! (?<text>.*?) _! \s* \)
      | \( \s* rel2par \s+ (?<relation>[^\s()]+) \s* \)
      | \( \s* (?:span|leaf) [\s\d]+ \)
      | \( \s* (?<role>root|nucleus|satellite) \b
      | (?<close>\))
      | (?<other>\S+)";
    Regex::new(pattern).expect("a valid pattern")
});

pub(crate) struct DisFile {
    pub tree: DiscourseTree,
    /// The text of each leaf: an elementary discourse unit (EDU).
    pub units: Vec<String>,
}

pub(crate) fn read(path: &Path) -> Result<DisFile> {
    let text = files::read_text_within(path, limits::DOCUMENT_BYTES)?;
    let mut reader = Reader::default();
    for piece in PIECE.captures_iter(&text) {
        if let Err(error) = reader.take(&piece) {
            let line = files::line_at(&text, piece.get_match().start());
            return Err(error).blame(format_args!("{}:{line}", path.display()));
        }
    }
    reader.finish().blame(path.display())
}

struct Bracket {
    is_nucleus: bool,
    /// `None` is `span`, which marks the nucleus of a satellite.
    relation: Option<Relation>,
    leaves: Range<usize>,
    children: Vec<Bracket>,
}

#[derive(Default)]
struct Reader {
    open: Vec<Bracket>,
    /// The number of brackets opened so far, which is checked against the limit on nodes.
    brackets: usize,
    joins: Vec<Join>,
    units: Vec<String>,
}

impl Reader {
    fn take(&mut self, piece: &Captures) -> Result<()> {
        let next = self.units.len();
        if let Some(other) = piece.name("other") {
            bail!("unexpected `{}`", excerpt(other.as_str()));
        } else if let Some(role) = piece.name("role") {
            ensure!(!self.open.is_empty() || next == 0, "a second tree; a file holds one");
            self.brackets += 1;
            limits::NODES.check(self.brackets)?;
            let is_nucleus = !role.as_str().eq_ignore_ascii_case("satellite");
            self.open.push(Bracket {
                is_nucleus,
                relation: None,
                leaves: next..next,
                children: Vec::new(),
            });
            return Ok(());
        }
        let bracket = self.open.last_mut().context("text outside the tree's brackets")?;
        if let Some(text) = piece.name("text") {
            self.units.push(text.as_str().trim().replace("\r\n", "\n"));
        } else if let Some(name) = piece.name("relation").map(|name| name.as_str()) {
            let unknown =
                || format!("`{name}` is neither a GUM relation nor one of the 18 classes");
            let named = || Relation::named(name).with_context(unknown);
            bracket.relation = (!name.eq_ignore_ascii_case("span")).then(named).transpose()?;
        } else if piece.name("close").is_some() {
            self.close()?;
        }
        Ok(())
    }

    /// Closes the innermost bracket. More than two nuclei, as in a list, become a right-branching chain.
    fn close(&mut self) -> Result<()> {
        let mut bracket = self.open.pop().context("no bracket is open")?;
        bracket.leaves.end = self.units.len();
        let children = std::mem::take(&mut bracket.children);
        ensure!(!children.is_empty() || bracket.leaves.len() == 1, "a leaf needs one `text`");
        ensure!(
            children.len() <= 2 || children.iter().all(|child| child.is_nucleus),
            "a satellite among more than two spans; make the tree binary"
        );
        for pair in children.windows(2) {
            let (nuclearity, labelled) = match (pair[0].is_nucleus, pair[1].is_nucleus) {
                (true, true) => (Nuclearity::NN, &pair[0]),
                (true, false) => (Nuclearity::NS, &pair[1]),
                (false, true) => (Nuclearity::SN, &pair[0]),
                (false, false) => bail!("two satellites without a nucleus"),
            };
            self.joins.push(Join {
                start: pair[0].leaves.start,
                split: pair[1].leaves.start,
                end: bracket.leaves.end,
                nuclearity,
                relation: labelled.relation.context("two spans without a relation")?,
            });
        }
        if let Some(parent) = self.open.last_mut() {
            parent.children.push(bracket);
        }
        Ok(())
    }

    fn finish(self) -> Result<DisFile> {
        ensure!(self.open.is_empty(), "the file ends inside the tree");
        ensure!(!self.units.is_empty(), "the file holds no tree");
        ensure!(self.joins.len() + 1 == self.units.len(), "a `text` stands outside a leaf");
        Ok(DisFile { tree: DiscourseTree::new(self.joins)?, units: self.units })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TREE: &str = "( Root (span 1 4)
  ( Satellite (leaf 1) (rel2par organization-heading) (text _!Fees ( in euros ) :_!) )
  ( Nucleus (span 2 4) (rel2par span)
    ( Nucleus (leaf 2) (rel2par Joint) (text _!a_b )_!) )
    ( Nucleus (leaf 3) (rel2par Joint) (text _!( Root_!) )
    ( Nucleus (leaf 4) (rel2par Joint) (text _!___!_!) )
  )
)";

    fn parse(text: &str) -> Result<DisFile> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        read(file.path())
    }

    #[test]
    fn brackets_and_underscores_in_text_stay_text() {
        for text in [TREE.to_owned(), format!("\u{feff}{}\r\n", TREE.replace('\n', "\r\n"))] {
            let file = parse(&text).unwrap();
            assert_eq!(file.units, ["Fees ( in euros ) :", "a_b )", "( Root", "___!"]);
            let joins = file.tree.joins().iter();
            assert_eq!(
                joins
                    .map(|j| (j.start, j.split, j.end, j.nuclearity, j.relation))
                    .collect::<Vec<_>>(),
                [
                    (0, 1, 4, Nuclearity::SN, Relation::TextualOrganization),
                    (1, 2, 4, Nuclearity::NN, Relation::Joint),
                    (2, 3, 4, Nuclearity::NN, Relation::Joint)
                ]
            );
        }
    }

    #[test]
    fn a_unit_of_two_lines_is_the_same_from_windows() {
        let file = parse(&TREE.replace("a_b", "a\nb").replace('\n', "\r\n")).unwrap();
        assert_eq!(file.units[1], "a\nb )");
    }

    #[test]
    fn mistakes_name_their_line() {
        for (text, expected) in [
            (TREE.replacen("Joint", "list", 1), ":4: `list` is neither"),
            (TREE.replace("( Nucleus (span", "( Satellite (span"), ":8: two satellites"),
            (TREE.replace("(text _!( Root_!)", ""), ":5: a leaf needs"),
            (format!("{TREE}\n{TREE}"), ":9: a second tree"),
            (TREE.trim_end_matches(')').to_owned(), "ends inside"),
            (String::new(), "no tree"),
        ] {
            let error = parse(&text).err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
