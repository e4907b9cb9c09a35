//! Whose messages each node receives, and which labels it has. This is all that tells `tree` from
//! `order`. A node is named by its index in [`ModelInput::nodes`].

use std::collections::HashMap;

use itertools::Itertools;

use crate::data::input::ModelInput;
use crate::document::{Document, NodeId};

/// The single nodes that a node hears: itself, the previous and the next candidate, and its parent.
pub(super) const SINGLES: usize = 4;
/// The groups of candidates that a node hears: its neighbours, its siblings, its section and its
/// top-level section.
pub(super) const GROUPS: usize = 4;
/// Labels are hashed into this many rows, so the words of headings need no vocabulary.
pub(super) const LABEL_ROWS: usize = 4096;

/// How many candidates to either side are neighbours.
const RADIUS: usize = 2;
/// The lengths of the runs that `order` has in place of siblings, sections and top-level sections.
const RUNS: [usize; 3] = [4, 8, 16];
/// How many words label a node: those of a heading in `tree`, and the node's first in `order`.
const HEADING_WORDS: usize = 12;
const OPENING_WORDS: usize = 3;

pub(super) struct Neighbourhoods {
    /// Sets of nodes. A node is in a bounded number of them, so their total size is linear.
    pub bags: Vec<Vec<usize>>,
    /// For each node, the bags that it hears: first the single nodes, then the groups.
    pub sources: Vec<[usize; SINGLES + GROUPS]>,
    /// For each node, the row and the weight of each of its labels.
    pub labels: Vec<Vec<(usize, f32)>>,
}

/// Where a node stands, apart from its neighbours.
struct Place {
    parent: Option<usize>,
    /// Nodes with the same key in a position form a group.
    keys: [usize; GROUPS - 1],
    labels: Vec<(usize, f32)>,
}

impl Neighbourhoods {
    /// Groups follow the tree. The labels are a node's type, its depth, whether it is a first
    /// child, and the words of its nearest and its outermost heading.
    pub fn in_tree(document: &Document, input: &ModelInput) -> Self {
        // A node in several pieces is represented by the first.
        let rows = input.nodes.iter().enumerate().rev().map(|(row, span)| (span.node, row));
        let row_of: HashMap<NodeId, usize> = rows.collect();
        let nodes = input.nodes.iter().map(|span| span.node);
        let stand_ins: HashMap<_, _> = nodes.zip(input.stand_ins.iter().copied()).collect();
        Self::new(input, |node, _| {
            let node = stand_ins.get(&node).copied().unwrap_or(node);
            let (parent, section) = (document.parent(node), document.section_of(node));
            let headings = document.ancestors(section).filter(|&it| document.node(it).is_heading());
            let top = headings.last().unwrap_or(section);
            let is_first = parent.is_some_and(|parent| document.children(parent)[0] == node);
            let facts = [
                format!("type {}", document.node(node).kind()),
                format!("depth {}", document.depth(node)),
                format!("first {is_first}"),
            ];
            let mut labels = facts.iter().map(|fact| (row_of_label(fact), 0.5)).collect_vec();
            for heading in [section, top].into_iter().filter(|&it| it != document.root()) {
                labels.extend(words(document.node(heading).text(), HEADING_WORDS));
            }
            Place {
                parent: parent.and_then(|parent| row_of.get(&parent).copied()),
                keys: [parent.unwrap_or(node), section, top].map(NodeId::index),
                labels,
            }
        })
    }

    /// Groups are runs of consecutive candidates, and the first of the shortest run stands in for
    /// the parent. The labels are a node's own first words.
    pub fn in_order(document: &Document, input: &ModelInput) -> Self {
        let candidates = candidates(input);
        Self::new(input, |node, before| Place {
            parent: candidates.get(before - before % RUNS[0]).copied(),
            keys: RUNS.map(|length| before / length),
            labels: words(document.node(node).text(), OPENING_WORDS),
        })
    }

    /// `place` gets a node and the number of candidates before it.
    fn new(input: &ModelInput, place: impl Fn(NodeId, usize) -> Place) -> Self {
        let (nodes, candidates) = (input.nodes.len(), candidates(input));
        // Bag `i` holds node `i`, and the bag after those is empty.
        let mut bags = (0..nodes).map(|row| vec![row]).chain([Vec::new()]).collect_vec();
        let (mut sources, mut labels, mut bag_of_key) = (Vec::new(), Vec::new(), HashMap::new());
        for (row, span) in input.nodes.iter().enumerate() {
            let (earlier, later) = candidates.split_at(candidates.partition_point(|&it| it < row));
            let later = &later[usize::from(span.is_candidate)..];
            let place = place(span.node, earlier.len());
            let [previous, next, parent] = [earlier.last(), later.first(), place.parent.as_ref()]
                .map(|single| single.copied().unwrap_or(nodes));
            let near = bags.len();
            let neighbours = earlier.iter().rev().take(RADIUS).chain(later.iter().take(RADIUS));
            bags.push(neighbours.copied().collect());
            let [siblings, section, top] = std::array::from_fn(|level| {
                let bag = *bag_of_key.entry((level, place.keys[level])).or_insert_with(|| {
                    bags.push(Vec::new());
                    bags.len() - 1
                });
                bags[bag].extend(span.is_candidate.then_some(row));
                bag
            });
            sources.push([row, previous, next, parent, near, siblings, section, top]);
            labels.push(place.labels);
        }
        Self { bags, sources, labels }
    }
}

fn candidates(input: &ModelInput) -> Vec<usize> {
    input.nodes.iter().positions(|span| span.is_candidate).collect()
}

/// The first words of `text` as labels, weighted so that their vector has length 1.
fn words(text: &str, most: usize) -> Vec<(usize, f32)> {
    let words = text.split(|it: char| !it.is_alphabetic()).filter(|word| !word.is_empty());
    let rows = words.take(most).map(|word| row_of_label(&word.to_lowercase())).collect_vec();
    let weight = 1.0 / (rows.len() as f32).sqrt();
    rows.into_iter().map(|row| (row, weight)).collect()
}

/// The 32-bit FNV-1a hash, folded. Saved models depend on it, and the standard library's may change.
pub(super) fn row_of_label(label: &str) -> usize {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = label.bytes().fold(0x811c_9dc5, step);
    (hash ^ (hash >> 16)) as usize % LABEL_ROWS
}
