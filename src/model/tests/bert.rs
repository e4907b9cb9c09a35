//! BERT, RoBERTa and XLM-R against what `tests/fixtures/bert.py` records of transformers.

use std::fs;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use tch::Kind;

use super::variants::{Variant, reopen};
use super::*;
use crate::Output;
use crate::support::files;

const FAMILIES: [&str; 3] = ["bert", "roberta", "xlm-roberta"];
const LAST_LABEL: &str = "tasks.qasper.heads.evidence.label=no significant difference";
const NODE_CLASSIFIER: &str = "tasks.qasper.heads.evidence=node-classifier";

#[derive(Deserialize)]
struct Pairs {
    questions: Vec<String>,
    nodes: Vec<String>,
    cases: IndexMap<String, TokenizerCase>,
}

#[derive(Deserialize)]
struct TokenizerCase {
    base: String,
    settings: Value,
    /// For each question, its pairs end to end.
    inputs: Vec<Joined>,
}

#[derive(Deserialize)]
struct Joined {
    ids: Vec<u32>,
    types: Vec<u32>,
}

fn pairs() -> (Pairs, Document) {
    let pairs: Pairs = files::read_json(&fixture("expected/bert/pairs.json")).unwrap();
    let document = Document::of_paragraphs("d", &pairs.nodes).unwrap();
    (pairs, document)
}

fn open(task: &str, sets: impl IntoIterator<Item = String>) -> Result<Model> {
    let sets = std::iter::once("runtime.precision=fp32".to_owned()).chain(sets);
    let overrides = Overrides { sets: sets.collect(), ..Overrides::default() };
    let registry = Registry::builtin();
    let recipe = Recipe::load(Path::new("minilm-vanilla"), &overrides, &registry)?;
    let blueprint = Blueprint::open(recipe.model_spec(Some(task), &registry)?, None, &registry)?;
    blueprint.build(Purpose::Task(Seed(0)), device(), &registry)
}

fn try_task(folder: &Path, task: &str, sets: &[&str]) -> Result<Model> {
    let checkpoint = format!("encoder.checkpoint={}", folder.display());
    let own = [&checkpoint, "encoder.max_tokens=48", "encoder.dropout=0"];
    open(task, own.iter().chain(sets).map(|set| set.to_string()))
}

/// A ranker by the checkpoint's last label.
fn ranker(folder: &Path, sets: &[&str]) -> Result<Model> {
    let label = folder.ends_with("xlm-roberta").then_some(LAST_LABEL);
    try_task(folder, "qasper", &[label.as_slice(), sets].concat())
}

fn scores(model: &Model, input: &ModelInput) -> Tensor {
    model.infer(input, Wanted::FinalStates).states["score"].1.shallow_clone()
}

#[track_caller]
fn assert_gives_the_logits_of(family: &str, model: &Model) {
    let (pairs, document) = pairs();
    let input = model.input(&document, Some(&pairs.questions[0])).unwrap();
    let logits = expected(&format!("bert/{family}.safetensors")).get("logits").unwrap();
    assert_close(&scores(model, &input), &logits, family);
}

#[test]
fn states_logits_probabilities_and_gradients_are_those_of_transformers() {
    let (pairs, document) = pairs();
    for family in FAMILIES {
        let mut model = ranker(&checkpoint(family), &[]).unwrap();
        let case = expected(&format!("bert/{family}.safetensors"));
        let compare = |actual: &Tensor, key: &str| {
            assert_close(actual, &case.get(key).unwrap(), &format!("{family} {key}"))
        };
        let input = model.input(&document, Some(&pairs.questions[0])).unwrap();
        let layers = tch::no_grad(|| model.layer_states(&input, &model.evaluation()));
        (0..2).for_each(|layer| compare(&layers[layer], &format!("layer.{layer}")));
        compare(&scores(&model, &input), "logits");

        model.top_evidence = Some(usize::MAX);
        let Output::Nodes(ranked) = &model.predict(&document, &input).unwrap()["evidence"] else {
            panic!("no nodes")
        };
        assert!(ranked.is_sorted_by(|one, next| one.1 >= next.1));
        let in_order = ranked.iter().sorted_by_key(|(node, _)| node.index());
        compare(&Tensor::from_slice(&in_order.map(|it| it.1).collect_vec()), "probabilities");

        let targets = [("evidence".to_owned(), Target::Nodes(vec![input.nodes[1].node]))].into();
        let sample = Sample { document: &document, input, targets };
        for checkpointing in [false, true] {
            let (_, gradients) = model.gradients(&sample, 0, checkpointing);
            let stored = case.names().into_iter().filter(|key| key.starts_with("grad."));
            assert_eq!(gradients.len(), stored.count());
            gradients
                .iter()
                .for_each(|(name, gradient)| compare(gradient, &format!("grad.{name}")));
        }
    }
}

#[test]
fn pairs_are_tokenised_and_truncated_as_in_transformers_also_once_saved() {
    let (pairs, document) = pairs();
    for (name, case) in &pairs.cases {
        for has_tokenizer_json in [false, true] {
            let variant = Variant::of(&case.base, json!({}));
            variant.write("tokenizer_config.json", &case.settings);
            if has_tokenizer_json {
                if case.base != "bert" || name == "renamed" {
                    continue;
                }
                let saved = fixture("expected/bert/tokenizer.json");
                fs::copy(saved, variant.folder.join("tokenizer.json")).unwrap();
            }
            let model = ranker(&variant.folder, &[]).unwrap();
            for model in [&model, &reopen(&variant.save(&model)).unwrap()] {
                for (question, expected) in pairs.questions.iter().zip(&case.inputs) {
                    let input = model.input(&document, Some(question)).unwrap();
                    assert_eq!(input.ids, expected.ids, "{name}");
                    assert_eq!(input.token_types, expected.types, "{name}");
                }
            }
        }
    }
}

#[test]
fn old_and_wrapped_tensor_names_give_the_same_logits_and_so_does_an_export() {
    for family in FAMILIES {
        let variant = Variant::of(family, json!({}));
        let renamed = variant.take_tensors().into_iter().map(|(name, tensor)| {
            let name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
            (format!("module.{name}"), tensor)
        });
        variant.put_tensors("model.safetensors", renamed);
        let model = ranker(&variant.folder, &[]).unwrap();
        assert_gives_the_logits_of(family, &model);

        let out = variant.temporary.path().join("exported").join(family);
        crate::model::export(&variant.save(&model), &out, Form::Whole, &Registry::builtin())
            .unwrap();
        assert_gives_the_logits_of(family, &ranker(&out, &[]).unwrap());
        let [original, exported] = [checkpoint(family), out].map(|folder| {
            let config: Value = files::read_json(&folder.join("config.json")).unwrap();
            let names = Weights::open(&folder.join("model.safetensors")).unwrap().names();
            (config["architectures"].clone(), config["model_type"].clone(), names)
        });
        assert_eq!(original, exported);
    }
}

#[test]
fn a_checkpoint_without_a_sequence_head_gives_states_but_no_score() {
    let variant = Variant::of("bert", json!({ "architectures": ["BertForTokenClassification"] }));
    assert_refused(ranker(&variant.folder, &[]), "the head `evidence` reads the state `score`");

    let variant = Variant::of("bert", json!({ "architectures": ["BertModel"] }));
    let bare = variant.take_tensors().into_iter();
    let bare = bare.filter_map(|(name, it)| Some((name.strip_prefix("bert.")?.to_owned(), it)));
    variant.put_tensors("model.safetensors", bare);
    let (model, (pairs, document)) =
        (ranker(&variant.folder, &[NODE_CLASSIFIER]).unwrap(), pairs());
    let states = model.encode(&model.input(&document, Some(&pairs.questions[0])).unwrap());
    assert_close(&states, &expected("bert/bert.safetensors").get("layer.1").unwrap(), "states");
}

#[test]
fn a_class_comes_from_the_checkpoints_labels_by_name() {
    let sets = ["tasks.evidence-inference.heads={label='checkpoint', evidence=false}"];
    let model = try_task(&checkpoint("xlm-roberta"), "evidence-inference", &sets).unwrap();
    let (pairs, document) = pairs();
    let input = model.input(&document, Some(&pairs.questions[0])).unwrap();
    let Output::Class(shares) = &model.predict(&document, &input).unwrap()["label"] else {
        panic!("no class")
    };
    // The checkpoint's first label is the task's last.
    let logits = expected("bert/xlm-roberta.safetensors").get("logits").unwrap();
    let by_hand = logits.mean_dim(0, false, None).softmax(0, Kind::Float).roll([-1], [0]);
    assert_close(&Tensor::from_slice(shares), &by_hand, "probabilities");
    assert_refused(try_task(&checkpoint("roberta"), "evidence-inference", &sets), "`id2label` has");
}

#[test]
fn signals_scopes_and_graph_modules_work() {
    let graphs = [
        "graph={sections={}, discourse={parser='rules'}}",
        "tasks.qasper.heads.evidence.reads=['tokens', 'score', 'sections', 'discourse']",
    ];
    for (family, scope, more) in [
        ("bert", "node", &graphs[..]),
        ("roberta", "section", &["input.markers=true"]),
        ("xlm-roberta", "document", &["encoder.randomize={}"]),
    ] {
        let scope = format!("tasks.qasper.input.scope={scope}");
        let sets = [NODE_CLASSIFIER, &scope, "infusion={emb=['depth'], tok=['type']}"];
        let sets = [&sets[..], &["encoder.max_tokens=128", "encoder.dropout=0.1"], more].concat();
        let model = try_task(&checkpoint(family), "qasper", &sets).unwrap();
        model.assert_sound();
    }
}

#[test]
fn what_is_not_honoured_is_refused_by_name() {
    for (key, value) in [
        ("position_embedding_type", json!("relative_key")),
        ("is_decoder", json!(true)),
        ("add_cross_attention", json!(true)),
        ("pruned_heads", json!({ "0": [1] })),
        ("hidden_act", json!("mish")),
        ("num_attention_heads", json!(0)),
        ("classifier_dropout", json!(1)),
        ("id2label", json!({ "1": "yes" })),
        ("model_type", json!("distilbert")),
    ] {
        assert_refused(ranker(&Variant::of("bert", json!({ key: value })).folder, &[]), key);
    }
    for (family, key, value) in [
        ("bert", "tokenizer_class", json!("BertJapaneseTokenizer")),
        ("bert", "truncation_side", json!("left")),
        ("xlm-roberta", "tokenizer_class", json!("CamembertTokenizer")),
        ("xlm-roberta", "add_prefix_space", json!(false)),
    ] {
        let variant = Variant::of(family, json!({}));
        variant.write("tokenizer_config.json", &json!({ key: value }));
        assert_refused(ranker(&variant.folder, &[]), key);
    }
    let independent = Variant::of("roberta", json!({ "problem_type": "regression" }));
    assert_refused(ranker(&independent.folder, &[]), "`problem_type`");
    assert_refused(ranker(&checkpoint("roberta"), &["encoder.max_tokens=129"]), "128 positions");
    assert_refused(try_task(&checkpoint("xlm-roberta"), "qasper", &[]), "as its `label`");
    let generator = "tasks.qasper.heads.answer=generator";
    assert_refused(ranker(&checkpoint("bert"), &[generator]), "needs a decoder");
    assert_refused(ranker(&checkpoint("bert"), &["input.scope=section"]), "`scope = \"node\"`");
}

#[test]
#[ignore = "downloads cross-encoder/ms-marco-MiniLM-L6-v2"]
fn the_real_ranker_gives_the_scores_of_transformers() {
    let recorded: Value = files::read_json(&fixture("expected/bert/real.json")).unwrap();
    let nodes = Vec::<String>::deserialize(&recorded["nodes"]).unwrap();
    let (model, document) =
        (open("qasper", []).unwrap(), Document::of_paragraphs("d", &nodes).unwrap());
    for case in recorded["cases"].as_array().unwrap() {
        let input = model.input(&document, case["question"].as_str()).unwrap();
        let logits = Tensor::from_slice(&Vec::<f32>::deserialize(&case["logits"]).unwrap());
        assert_close(&scores(&model, &input).squeeze_dim(1), &logits, "logits");
    }
}
