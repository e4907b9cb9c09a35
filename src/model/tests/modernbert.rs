//! ModernBERT against what `tests/fixtures/modernbert.py` records of transformers.

use serde_json::json;

use super::variants::Variant;
use super::*;
use crate::modules::head::GENERATOR;
use crate::support::files;

const EVIDENCE_ONLY: &str =
    "tasks.qasper={pretrain=false, heads.answer=false, heads.evidence.weight=1}";

#[test]
fn states_and_the_loss_and_gradients_of_masked_tokens_are_those_of_transformers() {
    let model = tiny("modernbert", "qasper", &[EVIDENCE_ONLY]).for_pretraining();
    let case = expected("modernbert/masked.safetensors");
    let input = input_of(ids(&case, "input_ids"), 0);
    let layers = tch::no_grad(|| model.layer_states(&input, &model.evaluation()));
    for (index, states) in layers.iter().enumerate() {
        assert_close(states, &case.get(&format!("layer.{index}")).unwrap(), "states");
    }
    let hidden = Target::TokensAt((0..).step_by(3).zip(ids(&case, "labels")).collect());
    let loss = model.assert_gradients(&input, GENERATOR, hidden, &case);
    assert_close(&Tensor::from_slice(&[loss]), &case.get("loss").unwrap(), "loss");
}

#[test]
fn a_reranker_gives_the_logits_and_gradients_of_transformers_also_once_exported() {
    let sets = [EVIDENCE_ONLY, "tasks.qasper={input.scope='node', heads.evidence='checkpoint'}"];
    let variant = Variant::of("modernbert-ranker", json!({}));
    let (model, out) = (
        try_model(&variant.folder, "qasper", &sets).unwrap(),
        variant.temporary.path().join("modernbert"),
    );
    crate::model::export(&variant.save(&model), &out, Form::Whole, &Registry::builtin()).unwrap();
    let document = Document::of_paragraphs("d", &["Owls", "We use the data set."]).unwrap();
    let case = expected("modernbert/ranker.safetensors");
    for model in [model, try_model(&out, "qasper", &sets).unwrap()] {
        let input = model.input(&document, Some("Which data?")).unwrap();
        assert_eq!(input.ids, ids(&case, "input_ids"));
        assert_close(
            &model.segment_scores(&input).unwrap(),
            &case.get("logits").unwrap(),
            "logits",
        );
        model.assert_gradients(&input, "evidence", Target::Nodes(vec![input.nodes[1].node]), &case);
        assert_refused(model.blueprint.pretraining(), "cannot pre-train");
    }
}

#[test]
fn signals_scopes_controls_and_graph_modules_work() {
    let graphs = [
        "graph={sections={}, discourse={parser='rules'}}",
        "tasks.qasper.heads.evidence.reads=['tokens', 'sections', 'discourse']",
    ];
    for (scope, more) in [
        ("node", &graphs[..]),
        ("section", &["input.markers=true"]),
        ("document", &["encoder.randomize={}"]),
    ] {
        let scope = format!("tasks.qasper.input.scope={scope}");
        let infusion = "infusion={emb=['depth'], tok=['type'], text=['path']}";
        let sets = [EVIDENCE_ONLY, &scope, infusion, "encoder.dropout=0.1"];
        tiny("modernbert", "qasper", &[&sets, more].concat()).assert_sound();
    }
    assert_refused(try_model(&checkpoint("modernbert"), "qasper", &[]), "needs a decoder");
}

#[test]
#[ignore = "downloads answerdotai/ModernBERT-base"]
fn modernbert_base_gives_the_ids_and_states_of_transformers() {
    let sets = [EVIDENCE_ONLY, "encoder.max_tokens=8192"];
    let model = try_model(Path::new("answerdotai/ModernBERT-base"), "qasper", &sets).unwrap();
    let text: String = files::read_json(&fixture("expected/modernbert/real.json")).unwrap();
    let input = model.input(&Document::of_paragraphs("d", &[text]).unwrap(), Some("Which data?"));
    let (case, input) = (expected("modernbert/real.safetensors"), input.unwrap());
    assert_eq!(input.ids, ids(&case, "input_ids"));
    let states = model.encode(&input).to_device(tch::Device::Cpu);
    let theirs = case.get("hidden").unwrap();
    let difference = max_difference(&states.index_select(0, &case.get("rows").unwrap()), &theirs);
    // Its states reach 30, so the bound is relative.
    assert!(difference < TOLERANCE * theirs.abs().max().double_value(&[]), "{difference}");
}
