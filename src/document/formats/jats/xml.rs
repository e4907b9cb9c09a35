//! Finds an article's parts in its XML.

use anyhow::{anyhow, bail};
use itertools::Itertools;
use roxmltree::{Document, Node};

use crate::Result;
pub(super) use crate::document::formats::xml::{child, children, is_among, name, parse, pieces};

/// Struck text, entries for an index, ruby readings, and other data for machines.
const NOT_PRINTED: &str = "strike index-term alt-title contrib-id institution-id license_ref rp rt";

pub(super) fn article<'a>(xml: &'a Document) -> Result<Node<'a, 'a>> {
    let root = xml.root_element();
    match name(root) {
        "article" => Ok(root),
        // PubMed Central's API wraps what it returns.
        "pmc-articleset" => children(root, "article").exactly_one().map_err(|articles| {
            anyhow!(
                "`<pmc-articleset>` holds {} articles; save each in a file of its own",
                articles.count()
            )
        }),
        other => bail!("not a JATS article: the root element is `<{other}>`, not `<article>`"),
    }
}

pub(super) fn title<'a>(article: Node<'a, 'a>) -> Option<Node<'a, 'a>> {
    child(child(metadata(article)?, "title-group")?, "article-title")
}

pub(super) fn abstracts<'a>(article: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    metadata(article).into_iter().flat_map(|metadata| children(metadata, "abstract"))
}

/// The `article-meta` element, or a sub-article's `front-stub`.
pub(super) fn metadata<'a>(article: Node<'a, 'a>) -> Option<Node<'a, 'a>> {
    child(article, "front-stub").or_else(|| child(child(article, "front")?, "article-meta"))
}

pub(super) fn is_unprinted(node: Node) -> bool {
    is_among(name(node), NOT_PRINTED)
        || name(node) == "menclose"
            && node.attribute("notation").is_some_and(|line| line.contains("strike"))
        || node.attribute("style").is_some_and(|style| style.contains("line-through"))
}
