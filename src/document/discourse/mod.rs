//! Trees of Rhetorical Structure Theory (RST), and the files that hold them.

pub(crate) mod dis;
mod relation;
mod tree;

pub use relation::{Nuclearity, Relation};
pub use tree::{DiscourseTree, Join};

/// The key of the RST tree in a reference's details, a task's outputs and a record's `custom` map.
pub(crate) const TREE: &str = "tree";
