//! The `[input]` table of a recipe.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::component::is_default;
use crate::document::{Document, Node, kind};

/// Which parts of a document reach the model.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InputSettings {
    /// What the encoder reads in one piece.
    pub(crate) scope: InputScope,
    /// Puts `[QUE]` before the question, `[CON]` before each section and `[SEP]` before each node.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) markers: bool,
    /// Words each segment for an instruction-tuned model, as in "{document} Question: {question}".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    /// Leaves out the sentences before the first one that ends in a question mark, or else before the
    /// last. Such background misleads a cross-encoder that was trained on search queries.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) skip_background: bool,
    /// The node types that reach the model, each with a type id of its own. With none, it reads
    /// the question alone.
    #[schemars(extend("uniqueItems" = true))]
    pub(crate) node_types: Vec<String>,
    /// Further types that reach the model and count as one of `node_types`, as in `list = "p"`.
    pub(crate) aliases: IndexMap<String, String>,
    /// Types that count as "p" unless `node_types` or `aliases` has them. "*" is every type, and
    /// makes any heading, and the document's title, count as "title". The default is "*" for your own
    /// data, and "li", "tr", "code" and "quote" for the papers' data sets and for probing.
    #[serde(skip_serializing_if = "Option::is_none")]
    as_paragraphs: Option<Vec<String>>,
    /// The node types that may be evidence. An alias of such a type may be evidence too.
    pub(crate) evidence: Vec<String>,
    /// Whether the input starts with the document's own first word, as transformers tokenises a
    /// text: without a title that is only the file's name, and without a space. The task decides.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub(crate) text_alone: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum InputScope {
    /// The question and the whole document.
    Document,
    /// The question and one section, for each section, as in Fusion-in-Decoder. A long section
    /// continues in further pieces, so nothing is cut off.
    Section,
    /// The question and one node, for each node: no node sees another.
    Node,
}

const EVERY_TYPE: &str = "*";
/// The default for `as_paragraphs`, which stored models without that key rely on.
const TEXT_BLOCKS: [&str; 4] = [kind::LIST_ITEM, kind::TABLE_ROW, kind::CODE, kind::QUOTE];

impl Default for InputSettings {
    fn default() -> Self {
        Self {
            scope: InputScope::Document,
            markers: false,
            prompt: None,
            skip_background: false,
            node_types: [kind::ARTICLE_TITLE, kind::ABSTRACT, kind::TITLE, kind::PARAGRAPH]
                .map(String::from)
                .into(),
            aliases: IndexMap::new(),
            as_paragraphs: None,
            evidence: vec![kind::PARAGRAPH.to_owned()],
            text_alone: false,
        }
    }
}

impl InputSettings {
    /// The node types that have an id of their own.
    pub fn node_types(&self) -> &[String] {
        &self.node_types
    }

    /// The index of the node's type in [`Self::node_types`], or `None` if it does not reach the model.
    pub fn type_of(&self, node: &Node) -> Option<usize> {
        let kind = self.aliases.get(node.kind()).map_or(node.kind(), String::as_str);
        let index_of = |kind: &str| self.node_types.iter().position(|name| name == kind);
        let stand_in = if node.is_heading() || kind == kind::ARTICLE_TITLE {
            kind::TITLE
        } else {
            kind::PARAGRAPH
        };
        index_of(kind).or_else(|| index_of(stand_in).filter(|_| self.has_stand_in(kind)))
    }

    /// Whether nodes of this type, if it is none of `node_types`, are read as paragraphs or headings.
    pub(crate) fn has_stand_in(&self, kind: &str) -> bool {
        match &self.as_paragraphs {
            Some(kinds) => kinds.iter().any(|name| name == kind || name == EVERY_TYPE),
            None => TEXT_BLOCKS.contains(&kind),
        }
    }

    /// Makes every node type reach the model, unless `as_paragraphs` is set.
    pub(crate) fn read_every_type(&mut self) {
        self.as_paragraphs.get_or_insert_with(|| vec![EVERY_TYPE.to_owned()]);
    }

    /// Unsets `as_paragraphs` if it has its default value, so that equal settings serialise alike.
    pub(crate) fn normalized(mut self) -> Self {
        self.as_paragraphs.take_if(|kinds| *kinds == TEXT_BLOCKS);
        self
    }

    /// How many of the document's nodes do not reach the model, by type.
    pub(crate) fn unread<'a>(&self, document: &'a Document) -> BTreeMap<&'a str, usize> {
        let nodes = document.reading_order().iter().map(|&id| document.node(id));
        nodes
            .filter(|node| self.type_of(node).is_none())
            .map(Node::kind)
            .counts()
            .into_iter()
            .collect()
    }

    /// Whether the node may be evidence.
    pub fn is_candidate(&self, node: &Node) -> bool {
        self.type_of(node).is_some_and(|index| {
            self.evidence.iter().any(|name| name == node.kind() || *name == self.node_types[index])
        })
    }
}
