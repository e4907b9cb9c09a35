use std::collections::BTreeSet;

use itertools::Itertools;
use petgraph::graph::UnGraph;
use petgraph::visit::EdgeRef;
use serde_json::json;
use tch::{Device, Kind};

use super::adjacency::Adjacency;
use super::gat::Gat;
use super::parser::Trees;
use super::*;
use crate::Seed;
use crate::document::Outline;
use crate::nn::{Loader, Pass, Precision, Weights};
use crate::testing::{figure_1, fixture, max_difference, tiny_blueprint};

#[test]
fn the_gat_has_the_outputs_and_gradients_of_the_dense_equations() {
    let open = || Weights::open(&fixture("expected/sdhg/gat.safetensors")).unwrap();
    let stored = |name: &str| open().get(name).unwrap();
    let mut graph = UnGraph::<(), ()>::default();
    let vertices = (0..8).map(|_| graph.add_node(())).collect_vec();
    for ends in Vec::<Vec<i64>>::try_from(stored("edges")).unwrap() {
        graph.add_edge(vertices[ends[0] as usize], vertices[ends[1] as usize], ());
    }
    for (case, residual) in [("plain", false), ("residual", true)] {
        let loader = Loader::new(open(), Device::Cpu, None);
        let settings = serde_json::from_value(json!({ "residual": residual })).unwrap();
        let gat = Gat::new(&loader.root(), 8, settings).unwrap();
        let states = loader.root().load("states", &[8, 8]).unwrap();
        let output =
            gat.forward(states, &Adjacency::of(&graph), &Pass::evaluation(Precision::Fp32));
        assert!(max_difference(&output, &stored(&format!("{case}.output"))) < 1e-5);
        (output * stored("upstream")).sum(None).backward();
        let parameters = loader.finish().0.all();
        assert_eq!(parameters.len(), 7);
        for (name, parameter) in parameters {
            let difference =
                max_difference(&parameter.grad(), &stored(&format!("{case}.grad.{name}")));
            assert!(difference < 1e-4, "{case} {name}: {difference}");
        }
    }
}

/// A parent of 70 chunks with 90 children and one sibling, and a question: the graph, and who
/// attends to whom as a `[162, 162]` mask.
fn large_families() -> (Adjacency, Tensor) {
    let [top, parent, children, sections] =
        [0..71, 0..70, 71..161, 0..161].map(|range| range.collect_vec());
    let mut graph = Adjacency::new(162);
    graph.add_clique(&top);
    graph.add_clique(&children);
    graph.join(&parent, &children);
    graph.join(&sections, &[161]);
    assert_eq!(graph.bicliques.len(), 4);
    let mask = Tensor::ones([162, 162], (Kind::Float, Device::Cpu));
    _ = mask.get(70).narrow(0, 71, 90).zero_();
    (graph, mask.minimum(&mask.tr()).gt(0.0))
}

/// One layer with the weights of the fixture, and those weights.
fn one_layer(dropout: f64) -> (Gat, [Tensor; 3]) {
    let weights = Weights::open(&fixture("expected/sdhg/gat.safetensors")).unwrap();
    let loader = Loader::new(weights, Device::Cpu, None);
    let settings = serde_json::from_value(json!({ "layers": 1, "dropout": dropout })).unwrap();
    let gat = Gat::new(&loader.root(), 8, settings).unwrap();
    let mut all: IndexMap<_, _> = loader.finish().0.all().into_iter().collect();
    let names = ["score.weight", "score.bias", "message.weight"];
    (gat, names.map(|name| all.swap_remove(&format!("layers.0.{name}")).unwrap()))
}

fn waves(scale: f64, frequency: f64) -> Tensor {
    let steps = Tensor::arange(162 * 8, (Kind::Double, Device::Cpu));
    ((steps.square() * frequency).sin() * scale).view([162, 8]).to_kind(Kind::Float)
}

#[test]
fn large_bicliques_have_the_outputs_and_gradients_of_the_dense_equations() {
    let ((graph, mask), (gat, parameters)) = (large_families(), one_layer(0.0));
    // At the larger scale, the exponentials of the scores overflow fp32.
    for scale in [1.0, 300.0] {
        let states = waves(scale, 0.37);
        // Equal states tie in the sort.
        states.get(80).copy_(&states.get(81));
        let states = states.set_requires_grad(true);
        let inputs = [&states, &parameters[0], &parameters[1], &parameters[2]];
        let [x, score, bias, message] = inputs.map(|it| it.to_kind(Kind::Double));
        let pairs = [x.unsqueeze(1), x.unsqueeze(0)].map(|it| it.expand([162, 162, 8], false));
        let scores = Tensor::cat(&pairs, 2).linear(&score, Some(&bias)).squeeze_dim(2);
        let scores = scores.relu() - (-&scores).relu() * 0.2;
        let weights = scores.masked_fill(&mask.logical_not(), f64::NEG_INFINITY).softmax(1, None);
        let dense = weights.matmul(&x.matmul(&message.tr())).elu().to_kind(Kind::Float);

        let ours = gat.forward(states.shallow_clone(), &graph, &Pass::evaluation(Precision::Fp32));
        let [dense, ours] = [dense, ours].map(|output| {
            let loss = (&output * waves(1.0, 0.11)).sum(None);
            let gradients = Tensor::run_backward(&[loss], &inputs, false, false);
            [output].into_iter().chain(gradients).collect_vec()
        });
        for (index, (ours, dense)) in ours.iter().zip(&dense).enumerate() {
            let size = dense.abs().max().double_value(&[]).max(scale);
            let error = max_difference(ours, dense) / size;
            assert!(error < 2e-5 * scale, "tensor {index} at scale {scale}: {error}");
        }
    }
}

#[test]
fn dropout_in_a_biclique_takes_sources_and_keeps_the_mean() {
    let (graph, _) = large_families();
    let scores = waves(1.0, 0.37).tr();
    let mean = |pass: Pass| {
        let (halves, ones) = ([&scores.get(0), &scores.get(1)], scores.tr().ones_like());
        let summaries = biclique::Summaries::of(&graph.bicliques, halves, &ones, 0.3, &pass);
        summaries.messages.mean(None).double_value(&[])
    };
    assert!((mean(Pass::evaluation(Precision::Fp32)) - 1.0).abs() < 1e-6);
    let draws = (0..100).map(|seed| mean(Pass::training(Precision::Fp32, Seed(seed), false)));
    let draws = draws.collect_vec();
    assert!(draws.iter().any(|draw| (draw - 1.0).abs() > 0.05));
    assert!((draws.iter().sum::<f64>() / 100.0 - 1.0).abs() < 0.02);
}

fn input_of(document: &Document, question: Option<&str>, sets: &[&str]) -> ModelInput {
    tiny_blueprint("sdhg", "t5", sets).inputs.build(document, question).unwrap()
}

fn trees(parser: serde_json::Value) -> Trees {
    let choice: Choice<parser::ParserSettings> = serde_json::from_value(parser).unwrap();
    Trees::new(Registry::builtin().discourse_parsers.build(&choice).unwrap().open(None).unwrap())
}

fn edges<V>(graph: &UnGraph<V, ()>, name: impl Fn(usize, &V) -> String) -> BTreeSet<String> {
    let line = |edge: petgraph::graph::EdgeReference<()>| {
        [edge.source(), edge.target()]
            .into_iter()
            .sorted()
            .map(|end| name(end.index(), &graph[end]))
            .join(" -- ")
    };
    let lines: BTreeSet<_> = graph.edge_references().map(line).collect();
    assert_eq!(lines.len(), graph.edge_count(), "an edge is there twice");
    lines
}

fn section_edges(document: &Document, input: &ModelInput, flat: bool) -> BTreeSet<String> {
    let name = |vertex: usize| match input.sections.get(vertex) {
        Some(section) => format!("{vertex} {}", document.node(section.heading).text()),
        None => "question".to_owned(),
    };
    let edges = sections::graph(document, input, flat).listed_edges();
    assert!(edges.iter().all(|&(one, other)| edges.contains(&(other, one))));
    let upward = edges.into_iter().filter(|(one, other)| one < other);
    upward.map(|(one, other)| format!("{} -- {}", name(one), name(other))).collect()
}

#[test]
fn ten_times_the_sibling_sections_are_ten_times_the_work() {
    // A row for each listed edge, and for each end of a biclique.
    let rows = |siblings: usize| {
        let mut outline = Outline::new("d", "");
        outline.heading(1, "a");
        (0..siblings).for_each(|_| _ = outline.heading(2, "b"));
        let document = outline.finish().unwrap();
        let graph = sections::graph(&document, &input_of(&document, Some("why"), &[]), false);
        assert_eq!(graph.vertices, siblings + 2);
        let ends = graph.bicliques.iter().map(|it| it.targets.len() + it.sources.len());
        graph.listed_edges().len() + ends.sum::<usize>()
    };
    // Each sibling has two edges with its parent and two with the question, and is at both ends of
    // the clique. The parent and the question have their loops, and two edges with each other.
    assert_eq!([300, 3000].map(rows), [6 * 300 + 4, 6 * 3000 + 4]);
}

#[test]
fn the_graphs_of_figure_1() {
    let (document, question, _) = figure_1();
    let input = input_of(&document, Some(&question), &[]);
    let graph =
        discourse::graph(&input, &trees(json!({ "type": "rules" })).of(&document, &input).unwrap());
    let discourse = edges(&graph, |index, vertex| match vertex {
        discourse::Vertex::Global => format!("global {index}"),
        discourse::Vertex::Sentence(node) => {
            format!("{:?}", document.node(input.nodes[*node].node).text())
        }
        discourse::Vertex::Relation(relation, nuclearity) => {
            format!("{relation:?} {nuclearity:?} {index}")
        }
    });
    insta::assert_snapshot!(format!(
        "sections\n{}\n\ndiscourse\n{}",
        section_edges(&document, &input, false).iter().join("\n"),
        discourse.iter().join("\n")
    ));
}

#[test]
fn sections_touch_their_parent_and_siblings_only_unless_flat() {
    let mut outline = Outline::new("d", "root");
    outline.block("p", "untitled");
    // The empty heading does not reach the model, so its child hangs on `b`.
    for (rank, text) in [(1, "a"), (3, "a1"), (2, "a2"), (1, "b"), (2, ""), (3, "b1")] {
        outline.heading(rank, text);
    }
    let document = outline.finish().unwrap();
    let input = input_of(&document, None, &[]);
    assert_eq!(
        section_edges(&document, &input, false).iter().collect_vec(),
        [
            "0 root -- 1 a",
            "0 root -- 4 b",
            "1 a -- 2 a1",
            "1 a -- 3 a2",
            "1 a -- 4 b",
            "2 a1 -- 3 a2",
            "4 b -- 5 b1"
        ]
    );
    assert_eq!(section_edges(&document, &input, true).len(), 6 * 5 / 2);
}

#[test]
fn the_chunks_of_a_section_are_siblings_with_their_part_of_its_tree() {
    let mut outline = Outline::new("d", "");
    outline.heading(1, "a");
    outline.block("p", "Apply if:");
    (0..12).for_each(|_| _ = outline.block("li", "the model is trained on the data"));
    outline.heading(2, "b");
    let document = outline.finish().unwrap();
    let input = input_of(&document, None, &["encoder.max_tokens=64"]);
    let chunks = input.sections.len() - 1;
    assert!(chunks > 1);
    assert_eq!(section_edges(&document, &input, false).len(), chunks * (chunks - 1) / 2 + chunks);
    let trees = trees(json!({ "type": "rules" })).of(&document, &input).unwrap();
    assert!(
        trees
            .iter()
            .map(|tree| tree.leaves())
            .eq(input.sections.iter().map(|chunk| chunk.nodes.len()))
    );
    let relations = |index: usize| {
        trees[index].joins().iter().map(|join| format!("{:?}", join.relation)).dedup().join(" ")
    };
    assert_eq!([relations(0), relations(1)], ["Elaboration Condition Joint", "Joint"]);
}

#[test]
fn trees_from_files_are_matched_by_text_and_cut_to_sections() {
    let mut outline = Outline::new("https://example.org/fees/", "Title");
    outline.heading(1, "Fees");
    outline.block("p", "Pay now, or later.");
    outline.heading(1, "End");
    let (document, folder) = (outline.finish().unwrap(), tempfile::tempdir().unwrap());
    let input = input_of(&document, None, &[]);
    let text = "( Root ( Satellite (rel2par summary) (text _!Title_!) ) ( Nucleus (rel2par span)
        ( Nucleus (rel2par joint) ( Satellite (rel2par background) (text _!Fees_!) ) ( Nucleus (rel2par span)
            ( Nucleus (rel2par contrast) (text _!Pay now ,_!) ) ( Nucleus (rel2par contrast) (text _!or later ._!) ) ) )
        ( Nucleus (rel2par joint) (text _!End_!) ) ) )";
    let parse = |text: &str| {
        std::fs::write(folder.path().join("fees.dis"), text).unwrap();
        trees(json!({ "type": "files", "path": folder.path() })).of(&document, &input)
    };
    assert_eq!(
        json!(parse(text).unwrap()),
        json!([[{ "start": 0, "split": 1, "end": 2, "nuclearity": "SN", "relation": "background" }], []])
    );
    let error = parse(&text.replace("later", "never")).unwrap_err().to_string();
    assert!(
        error.contains("fees.dis: no leaves after the first 2 spell \"Pay now, or later.\""),
        "{error}"
    );
}
