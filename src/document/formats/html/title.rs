//! Decides which text is a document's title, and builds the tree below it.

use anyhow::ensure;

use super::block::Block;
use crate::Result;
use crate::document::{Document, Outline};

/// A title from outside the content.
#[derive(Clone, Copy)]
pub(super) enum MetaTitle<'a> {
    /// The `title` of the front matter.
    Title(&'a str),
    /// A page's `<title>`, which tends to add the site's name.
    Tab(&'a str),
}

pub(super) fn document(
    id: &str,
    stated: Option<MetaTitle>,
    mut blocks: Vec<Block>,
) -> Result<Document> {
    let stated = stated.filter(|(MetaTitle::Title(text) | MetaTitle::Tab(text))| !text.is_empty());
    ensure!(
        !blocks.is_empty() || matches!(stated, Some(MetaTitle::Title(_))),
        "no text to read; if scripts fill this page, save it from a browser"
    );
    let heading = title_heading(&blocks, stated);
    let states_title = heading.is_some() || stated.is_some();
    let title = match (heading, stated) {
        (Some((index, text)), _) => {
            blocks.remove(index);
            text
        }
        (None, Some(MetaTitle::Title(text) | MetaTitle::Tab(text))) => text.to_owned(),
        (None, None) => id.to_owned(),
    };
    let (mut outline, mut numbers) = (Outline::new(id, &title), Vec::new());
    for block in blocks {
        if block.is_heading() {
            outline.heading(block.level, &block.text);
        } else {
            let node = outline.nested_block(block.level, block.kind, &block.text);
            numbers.extend(block.number.map(|number| (node, number)));
        }
    }
    let mut document = Document { states_title, ..outline.finish()? };
    numbers.iter().for_each(|(node, number)| document.number_item(*node, number));
    Ok(document)
}

/// The first heading and its index, if it heads the whole document and not just a section.
fn title_heading(blocks: &[Block], stated: Option<MetaTitle>) -> Option<(usize, String)> {
    let headings = blocks.iter().enumerate().filter(|(_, block)| block.is_heading());
    let mut headings = headings.map(|(index, block)| (index, block.level, &block.text));
    let (index, rank, text) = headings.next()?;
    let next_peer = headings.find(|&(_, other, _)| other <= rank).map(|(index, ..)| index);
    // As a section, an `h1` right before another would be empty.
    let is_top_title = rank == 1 && next_peer.is_none_or(|next| next == index + 1);
    let is_title = match stated {
        Some(MetaTitle::Title(title)) => title.to_lowercase() == text.to_lowercase(),
        Some(MetaTitle::Tab(tab)) => is_top_title || opens(tab, text),
        None => is_top_title || index == 0 && next_peer.is_none(),
    };
    is_title.then(|| (index, text.clone()))
}

/// Whether `tab` is the heading, alone or before the site's name.
fn opens(tab: &str, heading: &str) -> bool {
    tab.to_lowercase().strip_prefix(&heading.to_lowercase()).is_some_and(|rest| {
        rest.is_empty()
            || [" - ", " – ", " — ", " | ", " · "].iter().any(|gap| rest.starts_with(gap))
    })
}
