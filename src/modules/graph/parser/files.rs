use std::path::{Path, PathBuf};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DiscourseParser, Parsing};
use crate::Result;
use crate::data::dataset::Location;
use crate::document::discourse::{DiscourseTree, dis};
use crate::document::{Document, NodeId};
use crate::modules::auxiliary::AuxiliaryModel;
use crate::support::error::{bad_input, require};

/// Reads the trees of an external parser: a `.dis` file per document, whose leaves hold the
/// document's text in order. A leaf may be smaller than a node.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Files {
    /// The folder with `<id>.dis` for each document. If an id is a URL or path, its last part is
    /// used, without any extension.
    path: Location,
}

impl DiscourseParser for Files {
    fn folder(&self) -> Result<Option<PathBuf>> {
        self.path.fetch().map(Some)
    }

    fn open(&self, _: Option<AuxiliaryModel>) -> Result<Box<dyn Parsing>> {
        Ok(Box::new(Folder(self.path.fetch()?)))
    }
}

struct Folder(PathBuf);

impl Parsing for Folder {
    fn parse(&self, document: &Document, sections: &[Vec<NodeId>]) -> Result<Vec<DiscourseTree>> {
        let name = document.id().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let path = self.0.join(Path::new(name).with_extension("dis"));
        let file = dis::read(&path)?;
        // Parsers tokenise, so texts are compared without their spaces.
        let squeezed = |text: &str| text.split_whitespace().join("");
        let units = file.units.iter().map(|unit| squeezed(unit)).collect_vec();
        let (mut next, mut parts) = (0, Vec::new());
        for section in sections {
            let mut groups = Vec::new();
            for node in section.iter().map(|&id| document.node(id)) {
                let text = squeezed(node.text());
                require!(
                    !text.is_empty(),
                    "{}: node `{}` has no text to match",
                    path.display(),
                    node.id()
                );
                // Leaves that the model does not read, such as the title's, are passed over.
                let found = (next..units.len())
                    .find_map(|start| Some(start..start + spelling(&units[start..], &text)?));
                let group = found.ok_or_else(|| {
                    bad_input!(
                        "{}: no leaves after the first {next} spell \"{}\"",
                        path.display(),
                        node.text()
                    )
                })?;
                next = group.end;
                groups.push(group);
            }
            parts.push(groups);
        }
        Ok(file.tree.over_groups_of_each(&parts))
    }
}

/// How many of the first `units` concatenate to exactly `text`, if any do.
fn spelling(units: &[String], mut text: &str) -> Option<usize> {
    for (index, unit) in units.iter().enumerate() {
        text = text.strip_prefix(unit)?;
        if text.is_empty() {
            return Some(index + 1);
        }
    }
    None
}
