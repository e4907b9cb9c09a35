//! A binary tree as the list of its inner nodes, so that no depth can overflow a stack.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use anyhow::ensure;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Nuclearity, Relation};
use crate::Result;

/// An inner node of an RST tree. It relates the leaves `start..split` to the leaves `split..end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    /// The first leaf, from 0.
    pub start: usize,
    /// The first leaf of the second span.
    pub split: usize,
    /// One past the last leaf.
    pub end: usize,
    /// Which of the two spans is the nucleus.
    pub nuclearity: Nuclearity,
    /// The relation between the two spans.
    pub relation: Relation,
}

impl Join {
    pub(crate) fn halves(&self) -> [Range<usize>; 2] {
        [self.start..self.split, self.split..self.end]
    }
}

/// A binary RST tree over one or more leaves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Join>", into = "Vec<Join>")]
pub struct DiscourseTree {
    joins: Vec<Join>,
}

impl DiscourseTree {
    /// Builds a tree from its joins, in any order. An empty list gives a tree of one leaf.
    pub fn new(mut joins: Vec<Join>) -> Result<Self> {
        joins.sort_by_key(|join| (join.start, Reverse(join.end)));
        let whole = 0..joins.len() + 1;
        let mut unjoined = vec![whole];
        for join in &joins {
            let span = std::iter::from_fn(|| unjoined.pop()).find(|span| span.len() > 1);
            ensure!(
                span == Some(join.start..join.end)
                    && join.start < join.split
                    && join.split < join.end,
                "the joins do not form a binary tree at leaves {} to {}",
                join.start + 1,
                join.end
            );
            unjoined.extend(join.halves().into_iter().rev());
        }
        Ok(Self { joins })
    }

    /// The inner nodes in pre-order: parents before their children, and left before right.
    pub fn joins(&self) -> &[Join] {
        &self.joins
    }

    /// The number of leaves, which is one more than the number of joins.
    pub fn leaves(&self) -> usize {
        self.joins.len() + 1
    }

    /// For each of `parts`, an ascending list of leaves, the induced tree: any two kept leaves have
    /// the same relation as before. The cost of a part is linear in the leaves that it spans.
    pub(crate) fn restricted(&self, parts: impl IntoIterator<Item = Vec<usize>>) -> Vec<Self> {
        let mut by_split = vec![0; self.leaves()];
        self.joins.iter().enumerate().for_each(|(index, join)| by_split[join.split] = index);
        let restrict = |kept: Vec<usize>| {
            // Two adjacent kept leaves are related by the highest join that splits between them.
            let highest = |pair: &[usize]| by_split[pair[0] + 1..pair[1] + 1].iter().min().copied();
            let place = |leaf: usize| kept.partition_point(|&other| other < leaf);
            let joins = kept.windows(2).filter_map(highest).sorted_unstable().map(|index| {
                let join = self.joins[index];
                let [start, split, end] = [join.start, join.split, join.end].map(place);
                Join { start, split, end, ..join }
            });
            Self { joins: joins.collect() }
        };
        parts.into_iter().map(restrict).collect()
    }

    /// A coarser tree whose leaves are `groups` of leaves, such as sentences. A group need not be a
    /// subtree, so it is represented by the leaf that heads the widest span.
    pub(crate) fn over_groups(&self, groups: &[Range<usize>]) -> Self {
        self.over_groups_of_each(&[groups]).remove(0)
    }

    /// [`Self::over_groups`] for each of `parts`, such as the sections of a document.
    pub(crate) fn over_groups_of_each(&self, parts: &[impl AsRef<[Range<usize>]>]) -> Vec<Self> {
        let (mut heads, mut reach) = (HashMap::new(), vec![1; self.leaves()]);
        for join in self.joins.iter().rev() {
            let [left, right] = join.halves();
            let nucleus = if join.nuclearity == Nuclearity::SN { right } else { left };
            let head = heads.get(&nucleus).copied().unwrap_or(nucleus.start);
            heads.insert(join.start..join.end, head);
            reach[head] = join.end - join.start;
        }
        let central = |group: &Range<usize>| group.clone().min_by_key(|&leaf| Reverse(reach[leaf]));
        self.restricted(parts.iter().map(|part| part.as_ref().iter().filter_map(central).collect()))
    }

    /// The tree in which each leaf is joined to the span of all later leaves.
    pub(crate) fn right_branching(
        leaves: usize,
        nuclearity: Nuclearity,
        relation: Relation,
    ) -> Self {
        let join = |split| Join { start: split - 1, split, end: leaves, nuclearity, relation };
        Self { joins: (1..leaves).map(join).collect() }
    }
}

impl TryFrom<Vec<Join>> for DiscourseTree {
    type Error = anyhow::Error;

    fn try_from(joins: Vec<Join>) -> Result<Self> {
        Self::new(joins)
    }
}

impl From<DiscourseTree> for Vec<Join> {
    fn from(tree: DiscourseTree) -> Self {
        tree.joins
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded_cases;

    fn join([start, split, end]: [usize; 3], nuclearity: Nuclearity, relation: Relation) -> Join {
        Join { start, split, end, nuclearity, relation }
    }

    /// Splits each span where `ranks`, one per gap between leaves, is lowest.
    fn tree_of(ranks: &[usize]) -> DiscourseTree {
        let whole = 0..ranks.len() + 1;
        let (mut spans, mut joins) = (vec![whole], Vec::new());
        while let Some(span) = spans.pop() {
            if let Some(split) = (span.start + 1..span.end).min_by_key(|split| ranks[split - 1]) {
                let relation = Relation::ALL[ranks[split - 1] % 18];
                joins.push(join([span.start, split, span.end], Nuclearity::NS, relation));
                spans.extend([span.start..split, split..span.end]);
            }
        }
        DiscourseTree::new(joins).unwrap()
    }

    fn relation_between(tree: &DiscourseTree, left: usize, right: usize) -> Relation {
        let parts =
            |join: &&Join| join.halves()[0].contains(&left) && join.halves()[1].contains(&right);
        tree.joins().iter().filter(parts).exactly_one().unwrap().relation
    }

    proptest! {
        #![proptest_config(seeded_cases(200))]

        #[test]
        fn a_restricted_tree_is_a_tree_that_relates_its_leaves_as_before(
            gaps in prop::collection::vec((0..100usize, any::<bool>()), 0..12),
        ) {
            let tree = tree_of(&gaps.iter().map(|gap| gap.0).collect_vec());
            let kept = gaps.iter().positions(|gap| gap.1).chain([gaps.len()]).collect_vec();
            let restricted = tree.restricted([kept.clone()]).remove(0);
            prop_assert_eq!(&DiscourseTree::new(restricted.joins.clone()).unwrap(), &restricted);
            prop_assert_eq!(restricted.leaves(), kept.len());
            for [left, right] in (0..kept.len()).array_combinations() {
                prop_assert_eq!(
                    relation_between(&restricted, left, right),
                    relation_between(&tree, kept[left], kept[right])
                );
            }
        }
    }

    #[test]
    fn a_sentence_that_is_no_subtree_goes_where_its_central_leaf_is() {
        // The sentence 1..3 starts as a satellite of leaf 0, and ends as the nucleus of leaf 3.
        let tree = DiscourseTree::new(vec![
            join([0, 2, 4], Nuclearity::SN, Relation::Background),
            join([0, 1, 2], Nuclearity::NS, Relation::Elaboration),
            join([2, 3, 4], Nuclearity::NS, Relation::Cause),
        ]);
        assert_eq!(
            tree.unwrap().over_groups(&[0..1, 1..3, 3..4]).joins(),
            [
                join([0, 1, 3], Nuclearity::SN, Relation::Background),
                join([1, 2, 3], Nuclearity::NS, Relation::Cause)
            ]
        );
    }

    #[test]
    fn joins_that_cross_or_leave_a_gap_are_refused() {
        let tree = |spans: [[usize; 3]; 2]| {
            DiscourseTree::new(spans.map(|span| join(span, Nuclearity::NN, Relation::Joint)).into())
        };
        assert!(tree([[0, 1, 3], [1, 2, 3]]).is_ok());
        assert!(tree([[0, 1, 3], [0, 1, 2]]).is_err());
        assert!(tree([[0, 2, 4], [0, 1, 2]]).is_err());
        assert!(tree([[0, 0, 3], [0, 1, 3]]).is_err());
    }
}
