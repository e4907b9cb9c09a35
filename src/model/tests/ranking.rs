//! The modules `tree` and `order` under the head `ranker`, in whole models.

use itertools::Itertools;

use super::families::{assert_sound, toy};
use super::*;
use crate::{BadInput, Output};

const NO_ANSWER: &str = "tasks.qasper.heads.answer=false";

/// The toy cross-encoder in node scope, with a ranker on `state`: a module, or its own score.
fn ranker(state: &str) -> Model {
    let head =
        format!("tasks.qasper.heads.evidence={{type='ranker', weight=1, reads=['{state}']}}");
    let module = format!("graph.{state}={{}}");
    let sets = [NO_ANSWER, "tasks.qasper.input.scope=node", &head, &module];
    toy(false, "qasper", &sets[..if state == "score" { 3 } else { 4 }], None).unwrap()
}

fn evidence(model: &Model, document: &Document) -> Vec<(crate::document::NodeId, f64)> {
    let mut prediction = model.predict(document, &model.sample(document).input).unwrap();
    let Some(Output::Nodes(nodes)) = prediction.swap_remove("evidence") else { panic!("no nodes") };
    nodes
}

#[test]
fn an_untrained_module_ranks_as_the_checkpoint_and_the_control_is_as_large() {
    let document = document(9);
    let mut models = ["score", "tree", "order"].map(ranker);
    models.iter_mut().for_each(|model| model.top_evidence = Some(9));
    let [plain, tree, order] = &models;
    assert_eq!(tree.parameters.count(), order.parameters.count());
    let expected = evidence(plain, &document);
    assert_eq!(expected.len(), 9);
    for model in [tree, order] {
        assert_eq!(evidence(model, &document), expected);
        assert_sound(model);
    }
}

#[test]
fn the_loss_is_listwise_and_counts_the_evidence() {
    let (model, document) = (ranker("tree"), document(3));
    let mut sample = model.sample(&document);
    let scores = model.infer(&sample.input, Wanted::FinalStates).states["score"].1.flatten(0, 1);
    // The first two nodes are headings.
    let scores = &Vec::<f64>::try_from(scores).unwrap()[2..];
    let total = scores.iter().map(|score| score.exp()).sum::<f64>().ln();
    let by_hand = total - (scores[0] + scores[1]) / 2.0 + 2f64.ln().powi(2) / 2.0;
    sample.targets["evidence"] = Target::Nodes(document.reading_order()[2..4].to_vec());
    assert!((model.loss(&sample).unwrap() - by_hand).abs() < TOLERANCE);
    sample.targets["evidence"] = Target::Nodes(Vec::new());
    assert!(model.learn(&sample, 1.0, Seed(0), false).unwrap().is_none());
}

#[test]
fn the_modules_serve_any_scope_and_head_on_a_backbone_without_a_score() {
    let heads = ["{type='ranker', reads=['own']}", "{reads=['tokens', 'own']}"];
    let scopes = ["document", "section", "node"];
    for (scope, (module, head)) in
        scopes.iter().cartesian_product(["tree", "order"].iter().zip(heads))
    {
        let sets = [
            "encoder.dropout=0".to_owned(),
            format!("graph.own={{type='{module}', reads=['tokens']}}"),
            "tasks.evidence-inference.pretrain=false".to_owned(),
            format!("tasks.evidence-inference.input.scope={scope}"),
            format!("tasks.evidence-inference.heads.evidence={head}"),
            "tasks.evidence-inference.heads.label.reads=['tokens', 'own']".to_owned(),
        ];
        let model = tiny("led", "evidence-inference", &sets.each_ref().map(String::as_str));
        assert_sound(&model);
        // Neither a document without candidates nor one without text is an error.
        for empty in [document(0), Document::of_paragraphs("d", &[""]).unwrap()] {
            let input = model.input(&empty, Some("Which data?")).unwrap();
            assert_eq!(model.predict(&empty, &input).unwrap()["evidence"], Output::Nodes(vec![]));
        }
    }
}

#[test]
fn a_state_of_the_wrong_width_is_refused_with_the_reason() {
    let wide = ["tasks.qasper.heads.evidence={type='ranker', reads=['tokens']}"];
    let narrow = ["graph.tree.reads=['tokens']", "tasks.qasper.heads.answer.reads=['tree']"];
    for (sets, phrase) in [(&wide[..], "a ranker reads only scores"), (&narrow, "has width 1")] {
        let error = try_model(&fixture("checkpoints/led"), "qasper", sets).err().expect("an error");
        assert!(error.is::<BadInput>() && error.to_string().contains(phrase), "{error:#}");
    }
}
