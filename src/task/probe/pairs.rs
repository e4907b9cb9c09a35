//! Draws pairs of nodes by label without listing all pairs, which would take quadratic time.

use std::collections::BTreeMap;
use std::iter::successors;
use std::ops::Range;

use rand::seq::index;

use super::Candidate;
use crate::Seed;
use crate::document::{Document, NodeId};

/// Positions in the breadth-first order of a tree. The root is at 0.
pub(super) type Positions = Range<usize>;

/// A document's pairs of nodes, by label. In breadth-first order, a node's children lie side by
/// side, as do its descendants at any one depth. So a few Cartesian products of two ranges hold all
/// pairs of a label.
pub(super) struct LabelledPairs {
    order: Vec<NodeId>,
    /// The position of each node's first child, or where it would be. One more entry ends the last
    /// node's.
    first_child: Vec<usize>,
    products: BTreeMap<String, Vec<[Positions; 2]>>,
}

impl LabelledPairs {
    pub fn new(document: &Document) -> Self {
        let (mut order, mut first_child) = (vec![document.root()], Vec::new());
        while let Some(&node) = order.get(first_child.len()) {
            first_child.push(order.len());
            order.extend(document.children(node));
        }
        first_child.push(order.len());
        Self { order, first_child, products: BTreeMap::new() }
    }

    pub fn nodes(&self) -> usize {
        self.order.len()
    }

    pub fn children(&self, parents: &Positions) -> Positions {
        self.first_child[parents.start]..self.first_child[parents.end]
    }

    /// `nodes`, then their children, their grandchildren and so on.
    pub fn generations(&self, nodes: Positions) -> Vec<Positions> {
        successors(Some(nodes), |parents| Some(self.children(parents)))
            .take_while(|generation| !generation.is_empty())
            .collect()
    }

    /// Gives `label` to each pair of a node of `firsts` and a node of `seconds`.
    pub fn add(&mut self, label: impl ToString, firsts: &Positions, seconds: &Positions) {
        if !firsts.is_empty() && !seconds.is_empty() {
            let product = [firsts.clone(), seconds.clone()];
            self.products.entry(label.to_string()).or_default().push(product);
        }
    }

    /// A uniform sample of each label's pairs, as [`super::Probe::shortlist`] describes it.
    pub fn sample(&self, seed: u64) -> Vec<Candidate> {
        let (mut rng, mut candidates) = (Seed(seed).rng(), Vec::new());
        for (label, products) in &self.products {
            let (mut starts, mut total) = (Vec::new(), 0);
            for [firsts, seconds] in products {
                starts.push(total);
                total += firsts.len() * seconds.len();
            }
            for number in index::sample(&mut rng, total, total.min(2 * self.nodes())) {
                let product = starts.partition_point(|&start| start <= number) - 1;
                let ([firsts, seconds], within) = (&products[product], number - starts[product]);
                let first = self.order[firsts.start + within / seconds.len()];
                let second = self.order[seconds.start + within % seconds.len()];
                candidates.push(Candidate::new([first, second], label));
            }
        }
        candidates
    }
}
