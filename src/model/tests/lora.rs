//! LoRA against what `tests/fixtures/lora.py` records of PEFT.

use itertools::Itertools;
use serde_json::{Value, json};
use tch::Kind;

use super::variants::{Variant, reopen};
use super::*;
use crate::model::export;
use crate::support::files;
use crate::train::optimizer::{AdamW, Place};

const LORA: &str = "encoder.learns=lora";
const CASES: [(&str, &str); 2] = [("qwen3", "[]"), ("flan", "['q', 'v', 'wi_0']")];

fn adapter_tensors(folder: &Path) -> Weights {
    Weights::open(&folder.join("adapter_model.safetensors")).unwrap()
}

/// The model in `folder` with the adapter that PEFT saved for `name`.
fn adapted(name: &str, targets: &str, folder: &Path) -> Model {
    let lora = format!("lora={{rank=2, alpha=3, targets={targets}}}");
    let model = language_model(folder, &[LORA, &lora]).unwrap();
    let mut theirs = adapter_tensors(&fixture("expected/lora").join(name));
    theirs.rename(|name| name.replace("base_model.model.", ""));
    model.parameters.restore(&theirs, |name| model.parameters.is_trainable(name)).unwrap();
    model
}

#[track_caller]
fn assert_gives_pefts_logits(name: &str, model: &Model) {
    let case = expected(&format!("lora/{name}.safetensors"));
    let (input, labels) = (input_of(ids(&case, "input_ids"), 0), ids(&case, "labels"));
    let logits = tch::no_grad(|| model.teacher_forced_logits(&input, &labels));
    assert_close(&logits, &case.get("logits").unwrap(), name);
}

/// PEFT's adapter for `name` in `folder`, with `changes` to its settings.
fn peft_folder(name: &str, folder: &Path, changes: Value) -> PathBuf {
    let folder = folder.join(format!("{name}-adapter"));
    files::copy_files(&fixture("expected/lora").join(name), &folder).unwrap();
    let mut settings: Value = files::read_json(&folder.join("adapter_config.json")).unwrap();
    settings["base_model_name_or_path"] = json!(checkpoint(name));
    settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    files::write_json(&folder.join("adapter_config.json"), &settings).unwrap();
    folder
}

#[test]
fn logits_and_gradients_are_those_of_peft_and_bf16_weights_stay_so() {
    for (name, targets) in CASES {
        let model = adapted(name, targets, &checkpoint(name));
        assert_gives_pefts_logits(name, &model);
        let case = expected(&format!("lora/{name}.safetensors"));
        let (input, labels) = (input_of(ids(&case, "input_ids"), 0), ids(&case, "labels"));
        model.assert_gradients(&input, "answer", Target::Tokens(labels), &case);
        let frozen = model
            .parameters
            .all()
            .into_iter()
            .filter(|it| it.1.dim() == 2 && !it.1.requires_grad());
        let kind = frozen.map(|(_, matrix)| matrix.kind()).all_equal_value().unwrap();
        assert_eq!(kind, if name == "qwen3" { Kind::BFloat16 } else { Kind::Float });
    }
}

#[test]
fn a_model_keeps_its_logits_saved_merged_as_an_adapter_and_as_a_checkpoint() {
    for (name, targets) in CASES {
        let (variant, registry) = (Variant::of(name, json!({})), Registry::builtin());
        let [saved, merged, ours] = ["saved", "merged", "ours"]
            .map(|it| variant.temporary.path().join(format!("{name}-{it}")));
        adapted(name, targets, &variant.folder).save(&saved, Value::Null, &registry).unwrap();
        export(&saved, &merged, Form::Whole, &registry).unwrap();
        export(&saved, &ours, Form::Adapter, &registry).unwrap();
        let theirs = peft_folder(name, variant.temporary.path(), json!({}));
        let [one, other] = [&ours, &theirs].map(|folder| adapter_tensors(folder));
        assert_eq!(one.names(), other.names());
        assert!(one.names().iter().all(|it| one.get(it).unwrap().equal(&other.get(it).unwrap())));
        let mut settings: Value = files::read_json(&ours.join("adapter_config.json")).unwrap();
        assert_eq!(settings["base_model_name_or_path"], name);
        settings["base_model_name_or_path"] = json!(variant.folder);
        files::write_json(&ours.join("adapter_config.json"), &settings).unwrap();

        assert_gives_pefts_logits(name, &reopen(&saved).unwrap());
        for (folder, sets) in
            [&saved, &merged, &ours, &theirs].into_iter().cartesian_product([&[][..], &[LORA]])
        {
            assert_gives_pefts_logits(name, &language_model(folder, sets).unwrap());
        }
    }
}

#[test]
fn new_tokens_tables_and_heads_train_on_every_family_and_pretrained_weights_do_not() {
    for name in ["led", "longt5-tglobal", "modernbert", "llama", "qwen3", "mistral"] {
        let heads = format!(
            "tasks.qasper.heads.answer={}",
            if name == "modernbert" { "false" } else { "{}" }
        );
        let sets = [LORA, "infusion={emb=['depth'], tok=['type']}", "lora.dropout=0.1", &heads];
        let (model, document) = (tiny(name, "qasper", &sets), document(3));
        model.assert_sound();
        let before =
            model.parameters.all().into_iter().map(|(_, it)| it.detach().copy()).collect_vec();
        let mut optimizer =
            AdamW::new(serde_json::from_value(json!({ "lr": 0.1 })).unwrap(), &model.parameters);
        for done in 0..2 {
            model.learn(&model.sample(&document), 1.0, Seed(0), false).unwrap();
            optimizer.step(Place { done, warmup: 0, steps: 2 }, optimizer.gradient_norm());
        }
        let vocabulary = model.inputs().vocabulary();
        let first_new = (vocabulary.size() - vocabulary.added().len()) as i64;
        for ((tensor, after), before) in model.parameters.all().into_iter().zip(before) {
            let is_new = ["lora_", "heads.", "infusion."].iter().any(|part| tensor.contains(part));
            let has_new_rows = ["shared.", "embed_tokens.", "tok_embeddings.", "lm_head."]
                .iter()
                .any(|part| tensor.contains(part));
            assert_eq!(!after.equal(&before), is_new || has_new_rows, "{name}: {tensor}");
            assert!(
                !has_new_rows
                    || after.narrow(0, 0, first_new).equal(&before.narrow(0, 0, first_new))
            );
        }
    }
}

#[test]
fn what_lora_cannot_do_is_refused_with_the_reason() {
    let (scratch, registry) = (tempfile::tempdir().unwrap(), Registry::builtin());
    let open = |sets: &[&str]| language_model(&checkpoint("qwen3"), sets);
    assert_refused(open(&[LORA, "lora.targets=['q_prj']"]), "did you mean `q_proj`?");
    assert_refused(open(&["lora.rank=4"]), "`[lora]` has no effect");
    for (key, value) in [
        ("use_dora", json!(true)),
        ("peft_type", json!("IA3")),
        ("modules_to_save", json!(["embed_tokens"])),
        ("init_lora_weights", json!("pissa")),
    ] {
        let folder = peft_folder("qwen3", scratch.path(), json!({ key: value }));
        assert_refused(language_model(&folder, &[]), key);
    }
    let other = peft_folder(
        "qwen3",
        scratch.path(),
        json!({ "base_model_name_or_path": checkpoint("flan") }),
    );
    assert_refused(language_model(&other, &[]), "model_type");
    let adapter = peft_folder("qwen3", scratch.path(), json!({}));
    for (index, (model, reason)) in [
        (open(&[]), "not trained with LoRA"),
        (open(&[LORA, "infusion.tok=['sep']"]), "lacks the tokens"),
        (language_model(&adapter, &[LORA]), "merged with an earlier adapter"),
    ]
    .into_iter()
    .enumerate()
    {
        let (saved, out) = (scratch.path().join(index.to_string()), scratch.path().join("out"));
        model.unwrap().save(&saved, Value::Null, &registry).unwrap();
        assert_refused(export(&saved, &out, Form::Adapter, &registry), reason);
    }
}
