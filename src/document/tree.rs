//! Derives the tree and the reading order from a graph's edges, and refuses graphs without one.

use anyhow::{Context, bail, ensure};
use petgraph::visit::EdgeRef;

use super::{Graph, NEXT_EDGE, NodeId, PARENT_EDGE};
use crate::Result;
use crate::support::error::Blame;
use crate::support::limits;

/// All fields but `order` are indexed by `NodeId`. Nodes outside the tree have depth 0.
#[derive(Debug, Clone)]
pub(super) struct Tree {
    pub order: Vec<NodeId>,
    pub parents: Vec<Option<NodeId>>,
    pub children: Vec<Vec<NodeId>>,
    pub depths: Vec<usize>,
    /// Each node's index in `order`.
    pub positions: Vec<usize>,
}

impl Tree {
    pub fn of(graph: &Graph) -> Result<Self> {
        let nodes: Vec<_> = graph.node_weights().collect();
        let whole_nodes = nodes.iter().filter(|node| !node.is_span).count();
        limits::NODES.check(whole_nodes)?;
        for node in &nodes {
            limits::NODE_BYTES
                .check(node.content.len())
                .blame(format_args!("node `{}`", node.ix))?;
        }
        let count = nodes.len();
        let (mut parents, mut next, mut previous) =
            (vec![None; count], vec![None; count], vec![None; count]);
        let link = |links: &mut [Option<usize>], from: usize, to: usize, what: &str| {
            let earlier = links[from].replace(to);
            ensure!(
                earlier.is_none_or(|other| other == to),
                "node `{}` has two {what}",
                nodes[from].ix
            );
            Ok(())
        };
        for edge in graph.edge_references() {
            let (source, target) = (edge.source().index(), edge.target().index());
            match edge.weight().kind.as_str() {
                _ if nodes[source].is_span || nodes[target].is_span => {}
                PARENT_EDGE => link(&mut parents, target, source, "parents")?,
                NEXT_EDGE => {
                    link(&mut next, source, target, "outgoing `next` edges")?;
                    link(&mut previous, target, source, "incoming `next` edges")?;
                }
                _ => {}
            }
        }

        let root = match (0..count).find(|&node| next[node].is_some() && previous[node].is_none()) {
            Some(root) => root,
            None if whole_nodes == 0 => bail!("the document has no nodes"),
            None if whole_nodes == 1 => 0,
            None if next.iter().any(Option::is_some) => bail!("the `next` edges form a cycle"),
            None => bail!("no `next` edges give the nodes a reading order"),
        };
        ensure!(parents[root].is_none(), "the first node, `{}`, has a parent", nodes[root].ix);

        // The walk ends: no node has two incoming `next` edges, and the root has none.
        let order: Vec<_> = std::iter::successors(Some(root), |&node| next[node]).collect();
        let (mut depths, mut children) = (vec![0; count], vec![Vec::new(); count]);
        depths[root] = 1;
        for &node in &order[1..] {
            let id = &nodes[node].ix;
            let parent = parents[node].with_context(|| format!("node `{id}` has no parent"))?;
            ensure!(
                depths[parent] > 0,
                "node `{id}` does not come after its parent `{}`",
                nodes[parent].ix
            );
            depths[node] = depths[parent] + 1;
            limits::NESTING.check(depths[node]).blame(format_args!("node `{id}`"))?;
            children[parent].push(NodeId(node));
        }
        let is_linked = |node: usize| parents[node].is_some() || next[node].is_some();
        if let Some(stray) = (0..count).find(|&node| depths[node] == 0 && is_linked(node)) {
            bail!(
                "no `next` edges lead from the root `{}` to node `{}`",
                nodes[root].ix,
                nodes[stray].ix
            );
        }
        let mut positions = vec![0; count];
        order.iter().enumerate().for_each(|(position, &node)| positions[node] = position);
        Ok(Self {
            positions,
            order: order.into_iter().map(NodeId).collect(),
            parents: parents.into_iter().map(|parent| parent.map(NodeId)).collect(),
            children,
            depths,
        })
    }
}
