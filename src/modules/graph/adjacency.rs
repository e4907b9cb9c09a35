//! The edges of a graph, stored so that a large clique takes space linear in its vertices.

use itertools::Itertools;
use petgraph::graph::UnGraph;
use petgraph::visit::EdgeRef;

/// A biclique with more than this many edges per vertex is not listed edge by edge. A clique
/// reaches that at 65 vertices.
const MOST_EDGES_PER_END: usize = 32;

/// Each of `targets` attends to each of `sources`.
pub(super) struct Biclique {
    pub targets: Vec<usize>,
    pub sources: Vec<usize>,
}

/// An undirected graph for a [`Gat`](super::Gat), with a loop at every vertex. Vertices are numbered
/// from 0, and no edge may be added twice.
pub struct Adjacency {
    pub(super) vertices: usize,
    /// `(target, source)`, in both directions. Loops may be missing or repeated.
    pairs: Vec<(usize, usize)>,
    /// The large bicliques. They share no edge with each other or with `pairs`.
    pub(super) bicliques: Vec<Biclique>,
}

impl Adjacency {
    /// A graph whose only edges are its loops.
    pub fn new(vertices: usize) -> Self {
        Self { vertices, pairs: Vec::new(), bicliques: Vec::new() }
    }

    pub(super) fn of<V>(graph: &UnGraph<V, ()>) -> Self {
        let mut adjacency = Self::new(graph.node_count());
        for edge in graph.edge_references() {
            adjacency.join(&[edge.source().index()], &[edge.target().index()]);
        }
        adjacency
    }

    /// Joins each of `left` to each of `right`, which must have no vertex in common.
    pub fn join(&mut self, left: &[usize], right: &[usize]) {
        self.add(left, right);
        self.add(right, left);
    }

    /// Joins all of `vertices` to each other.
    pub fn add_clique(&mut self, vertices: &[usize]) {
        self.add(vertices, vertices);
    }

    fn add(&mut self, targets: &[usize], sources: &[usize]) {
        if targets.len() * sources.len() > MOST_EDGES_PER_END * (targets.len() + sources.len()) {
            self.bicliques.push(Biclique { targets: targets.to_vec(), sources: sources.to_vec() });
        } else {
            self.pairs.extend(targets.iter().copied().cartesian_product(sources.iter().copied()));
        }
    }

    /// `(target, source)` of each directed edge and loop that is in no large biclique, sorted.
    pub(super) fn listed_edges(&self) -> Vec<(usize, usize)> {
        let mut needs_loop = vec![true; self.vertices];
        let cliques = self.bicliques.iter().filter(|it| it.targets == it.sources);
        cliques.flat_map(|clique| &clique.targets).for_each(|&vertex| needs_loop[vertex] = false);
        let loops = needs_loop.into_iter().positions(|needs| needs).map(|vertex| (vertex, vertex));
        self.pairs.iter().copied().chain(loops).sorted_unstable().dedup().collect()
    }
}
