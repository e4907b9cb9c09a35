//! Checkpoints as people change and save them. `tests/fixtures/variants.py` records what
//! transformers makes of the same changes.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::*;
use crate::data::input::Vocabulary;
use crate::support::files;
use crate::testing::tiny_blueprint;
use crate::{BadInput, DeviceChoice};

type Tensors = IndexMap<String, Tensor>;

/// A copy of a tiny checkpoint, to be changed.
pub(super) struct Variant {
    pub temporary: TempDir,
    pub folder: PathBuf,
}

impl Variant {
    /// `settings` join those of its `config.json`.
    pub fn of(base: &str, settings: Value) -> Self {
        let temporary = TempDir::new().unwrap();
        let folder = temporary.path().join(base);
        files::copy_files(&fixture("checkpoints").join(base), &folder).unwrap();
        let variant = Self { temporary, folder };
        let mut config: Map<_, _> = files::read_json(&variant.folder.join("config.json")).unwrap();
        config.extend(settings.as_object().unwrap().clone());
        variant.write("config.json", &config.into());
        variant
    }

    pub fn write(&self, name: &str, content: &Value) {
        fs::write(self.folder.join(name), content.to_string()).unwrap();
    }

    pub fn take_tensors(&self) -> Tensors {
        let path = self.folder.join("model.safetensors");
        let tensors = Tensor::read_safetensors(&path).unwrap();
        fs::remove_file(path).unwrap();
        tensors.into_iter().collect()
    }

    pub fn put_tensors(&self, name: &str, tensors: impl IntoIterator<Item = (String, Tensor)>) {
        let tensors = tensors.into_iter().collect_vec();
        Tensor::write_safetensors(&tensors, self.folder.join(name)).unwrap();
    }

    fn model(&self) -> Model {
        language_model(&self.folder, &[]).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, phrase: &str) {
        let error = language_model(&self.folder, &[]).err().expect("an error");
        assert!(error.is::<BadInput>() && format!("{error:#}").contains(phrase), "{error:#}");
    }

    fn blueprint(&self, recipe: &str) -> Rc<Blueprint> {
        tiny_blueprint(recipe, self.folder.to_str().unwrap(), &[])
    }

    /// Saves `model` beside the checkpoint.
    pub fn save(&self, model: &Model) -> PathBuf {
        let folder = self.temporary.path().join("led-saved");
        model.save(&folder, Value::Null, &Registry::builtin()).unwrap();
        folder
    }
}

pub(super) fn reopen(folder: &Path) -> Result<Model> {
    Model::open(folder, DeviceChoice::Cpu, &Registry::builtin())
}

fn input() -> ModelInput {
    input_of((5..13).collect(), 0)
}

fn logits(model: &Model) -> Tensor {
    model.teacher_forced_logits(&input(), &[7, 8, 9])
}

fn tensors(model: &Model) -> Tensors {
    model.parameters.all().into_iter().collect()
}

#[test]
fn settings_and_token_tables_give_transformers_numbers_also_once_saved() {
    #[derive(Deserialize)]
    struct Case {
        base: String,
        config: Value,
        tables: IndexMap<String, Option<i64>>,
        beams: Vec<u32>,
    }
    let cases: IndexMap<String, Case> =
        files::read_json(&fixture("expected/variants/models.json")).unwrap();
    let expected = expected("variants/logits.safetensors");
    assert_eq!(cases.len(), expected.names().len());
    for (name, case) in cases {
        let variant = Variant::of(&case.base, case.config);
        let mut tensors = variant.take_tensors();
        let shared = tensors.get("shared.weight").or(tensors.get("led.shared.weight"));
        let shared = shared.unwrap().copy();
        for (table, shift) in case.tables {
            tensors.swap_remove(&table);
            tensors.extend(shift.map(|shift| (table, shared.roll([shift], [0]))));
        }
        variant.put_tensors("model.safetensors", tensors);
        let model = variant.model();
        let hash = model.blueprint.checkpoint.weights_hash().unwrap();
        assert_eq!(
            hash.ends_with("untied"),
            name.starts_with("untied") || name.starts_with("stale")
        );
        for model in [&model, &reopen(&variant.save(&model)).unwrap()] {
            assert_close(&logits(model), &expected.get(&name).unwrap(), &name);
            let search = Search::plain(3, 10, 1.0);
            assert_eq!(model.generate(&input(), search).unwrap(), case.beams, "{name}");
        }
    }
}

#[test]
fn an_export_has_each_table_that_transformers_needs_of_an_untied_led() {
    let variant = Variant::of("led", json!({ "tie_word_embeddings": false }));
    let mut stored = variant.take_tensors();
    let shared = stored["led.shared.weight"].copy();
    stored.insert("lm_head.weight".to_owned(), &shared * 2.0);
    variant.put_tensors("model.safetensors", stored);
    let out = variant.temporary.path().join("exported");
    crate::model::export(&variant.save(&variant.model()), &out, Form::Whole, &Registry::builtin())
        .unwrap();
    let exported = Weights::open(&out.join("model.safetensors")).unwrap();
    for stack in ["encoder", "decoder"] {
        assert!(exported.get(&format!("led.{stack}.embed_tokens.weight")).unwrap().equal(&shared));
    }
}

#[test]
fn a_setting_that_is_not_honoured_is_refused_by_name() {
    for (base, key, value) in [
        ("bart", "scale_embedding", json!(true)),
        ("bart", "max_position_embeddings", json!(32)),
        ("bart", "model_type", json!("mbart")),
        ("bart", "auto_map", json!({ "AutoModel": "modeling_lsg_bart.LSGBartModel" })),
        ("led", "activation_function", json!("mish")),
        ("led", "encoder_layerdrop", json!(1)),
        ("led", "attention_window", json!("wide")),
        ("t5", "model_type", json!("umt5")),
        ("t5", "eos_token_id", json!("</s>")),
        ("t5", "dense_act_fn", json!("relu2")),
        ("t5", "quantization_config", json!({ "load_in_8bit": true })),
    ] {
        Variant::of(base, json!({ key: value })).assert_refused(key);
    }
    for (base, key, value) in [
        ("led-bin", "tokenizer_class", json!("BlenderbotSmallTokenizer")),
        ("t5", "auto_map", json!({ "AutoTokenizer": ["own.Tokenizer", null] })),
    ] {
        let variant = Variant::of(base, json!({}));
        variant.write("tokenizer_config.json", &json!({ key: value }));
        variant.assert_refused(key);
    }
}

#[test]
fn layerdrop_skips_layers_in_training_alike_when_they_are_computed_again() {
    let document = document(2);
    for (key, tensor) in [
        ("encoder_layerdrop", "led.encoder.layers.0.fc1.weight"),
        ("decoder_layerdrop", "led.decoder.layers.1.fc1.weight"),
    ] {
        let model = Variant::of("led", json!({ key: 0.5 })).model();
        let is_skipped = |seed, checkpointing| {
            let (_, gradients) = model.gradients(&model.sample(&document), seed, checkpointing);
            gradients[tensor].abs().max().double_value(&[]) == 0.0
        };
        let skips = (0..8).map(|seed| is_skipped(seed, false)).collect_vec();
        assert!(skips.contains(&true) && skips.contains(&false), "{key}");
        assert_eq!((0..8).map(|seed| is_skipped(seed, true)).collect_vec(), skips);
    }
}

#[test]
fn tensors_are_found_under_any_wrappers_prefix_unless_there_are_several_models() {
    type Rename = fn(&str) -> String;
    let cases: [(&str, Rename); 6] = [
        ("led", |name| format!("_orig_mod.{name}")),
        ("led", |name| format!("model.{name}")),
        ("bart", |name| format!("module.model.{name}")),
        ("t5", |name| format!("transformer.{name}")),
        ("flan", |name| format!("model.{}", name.replace("encoder.", "encoder._orig_mod."))),
        ("longt5-tglobal", |name| format!("state_dict.net.{name}")),
    ];
    for (base, rename) in cases {
        let variant = Variant::of(base, json!({}));
        let before = logits(&variant.model());
        let renamed = variant.take_tensors().into_iter().map(|(name, it)| (rename(&name), it));
        variant.put_tensors("model.safetensors", renamed);
        assert!(logits(&variant.model()).equal(&before), "{base}");
    }
    let variant = Variant::of("t5", json!({}));
    let both = variant.take_tensors().into_iter().flat_map(|(name, tensor)| {
        ["student", "teacher"].map(|owner| (format!("{owner}.{name}"), tensor.copy()))
    });
    variant.put_tensors("model.safetensors", both);
    variant.assert_refused("the prefixes `student.`, `teacher.`");
}

#[test]
fn shards_load_as_one_file_and_each_counts_for_the_hash() {
    let variant = Variant::of("flan", json!({}));
    let before = logits(&variant.model());
    let shard = |place: usize| format!("model-0000{}-of-00002.safetensors", place % 2 + 1);
    let tensors = variant.take_tensors();
    let map: Value = tensors.keys().enumerate().map(|(at, name)| (name, shard(at))).collect();
    variant.write("model.safetensors.index.json", &json!({ "weight_map": map }));
    let put = |number: usize, factor: f64| {
        let own = tensors.iter().skip(number).step_by(2);
        variant.put_tensors(&shard(number), own.map(|(name, it)| (name.clone(), it * factor)));
    };
    put(0, 1.0);
    variant.assert_refused(&format!("the shard `{}` is missing", shard(1)));
    put(1, 1.0);
    let model = variant.model();
    assert!(logits(&model).equal(&before));
    let hash = model.blueprint.checkpoint.weights_hash().unwrap();
    put(1, 2.0);
    assert_ne!(model.blueprint.checkpoint.weights_hash().unwrap(), hash);
    variant.write("model.safetensors.index.json", &json!({ "weight_map": { "a": "../a.bin" } }));
    variant.assert_refused("outside it");

    let variant = Variant::of("t5", json!({}));
    let before = logits(&variant.model());
    variant.take_tensors();
    files::copy_files(&fixture("expected/variants/shards"), &variant.folder).unwrap();
    assert!(logits(&variant.model()).equal(&before));
}

#[test]
fn tokenizers_in_every_form_give_transformers_ids_also_once_saved() {
    #[derive(Deserialize)]
    struct Case {
        base: String,
        rows: usize,
        files: Map<String, Value>,
        size: usize,
        ids: IndexMap<String, Vec<u32>>,
    }
    let cases: IndexMap<String, Case> =
        files::read_json(&fixture("expected/variants/tokenizers.json")).unwrap();
    assert!(!cases.is_empty());
    for (name, case) in cases {
        let is_t5 = case.base == "spiece";
        let base = if is_t5 { "t5" } else { &case.base };
        let variant = Variant::of(base, json!({ "vocab_size": case.rows }));
        if is_t5 {
            fs::remove_file(variant.folder.join("tokenizer.json")).unwrap();
            let spiece = variant.folder.join("spiece.model");
            fs::copy(fixture("expected/variants/spiece.model"), spiece).unwrap();
        }
        case.files.iter().for_each(|(file, content)| variant.write(file, content));
        let blueprint = variant.blueprint(if is_t5 { "longt5-tok-sep" } else { "led-tok-sep" });
        let mut vocabularies = vec![blueprint.inputs.vocabulary().clone()];
        if is_t5 {
            let model = blueprint.build(Purpose::Task(Seed(0)), device(), &Registry::builtin());
            let saved = reopen(&variant.save(&model.unwrap())).unwrap();
            vocabularies.push(saved.blueprint.inputs.vocabulary().clone());
        }
        for vocabulary in vocabularies {
            assert_eq!(vocabulary.added_id("<node>"), Some(case.size as u32), "{name}");
            for (text, ids) in &case.ids {
                assert_eq!(&vocabulary.encode(text).unwrap(), ids, "{name}: {text}");
            }
            if case.ids["Take {2} µg a day."].iter().all(|&id| id != 2) {
                assert_comes_back(&vocabulary, "Take {2} µg a day, or 3µg");
            }
        }
    }
}

#[track_caller]
fn assert_comes_back(vocabulary: &Vocabulary, text: &str) {
    assert_eq!(vocabulary.decode(&vocabulary.encode_target(text).unwrap()).unwrap(), text);
}

/// The tiny Flan after `tokenizer.add_tokens(["{", "}", "µg"])`.
fn with_added_tokens() -> Variant {
    let variant = Variant::of("flan", json!({}));
    let mut tokenizer: Value = files::read_json(&variant.folder.join("tokenizer.json")).unwrap();
    let added = [(292, "{"), (294, "}"), (300, "µg")].map(|(id, content)| {
        json!({ "id": id, "content": content, "special": false, "normalized": true, "single_word": false, "lstrip": false, "rstrip": false })
    });
    tokenizer["added_tokens"].as_array_mut().unwrap().extend(added);
    variant.write("tokenizer.json", &tokenizer);
    variant
}

#[test]
fn ordinary_added_tokens_are_read_and_written_unless_a_model_was_trained_without_them() {
    let variant = with_added_tokens();
    let model = variant.model();
    let vocabulary = model.blueprint.inputs.vocabulary();
    // From transformers 5.27.1.
    let ids = [100, 6, 78, 4, 292, 3, 259, 294, 300, 26, 51, 6, 32];
    assert_eq!(vocabulary.encode("Take {2} µg a day").unwrap(), ids);
    for text in ["{2} µg", "a {b}{c} </s> 5µg", "press 'reset' for .5 s"] {
        assert_comes_back(vocabulary, text);
    }

    let folder = variant.save(&model);
    let mut spec: Map<_, _> = files::read_json(&folder.join("docstruct.json")).unwrap();
    spec.remove("reads_added_tokens").unwrap();
    files::write_json(&folder.join("docstruct.json"), &spec).unwrap();
    let released = reopen(&folder).unwrap();
    assert_eq!(released.blueprint.inputs.vocabulary().encode("{").unwrap(), [3, 2]);
}

#[test]
fn a_node_starts_with_a_space_also_under_a_sequence_of_pre_tokenizers() {
    let variant = Variant::of("led", json!({}));
    let mut tokenizer: Value = files::read_json(&variant.folder.join("tokenizer.json")).unwrap();
    let steps =
        [json!({ "type": "Digits", "individual_digits": true }), tokenizer["pre_tokenizer"].take()];
    tokenizer["pre_tokenizer"] = json!({ "type": "Sequence", "pretokenizers": steps });
    variant.write("tokenizer.json", &tokenizer);
    let inputs = &variant.blueprint("led-vanilla").inputs;
    let input = inputs.build(&document(1), None).unwrap();
    let text = "On sorting owls Method We train model 0 on the data set.";
    assert_eq!(inputs.vocabulary().decode(&input.ids).unwrap(), text);
}

#[test]
fn text_never_becomes_a_token_of_the_frame_even_if_the_tokenizer_calls_it_ordinary() {
    let variant = Variant::of("led", json!({}));
    let mut tokenizer: Value = files::read_json(&variant.folder.join("tokenizer.json")).unwrap();
    tokenizer["added_tokens"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["special"] = false.into());
    variant.write("tokenizer.json", &tokenizer);
    let ids = variant.blueprint("led-vanilla").inputs.vocabulary().encode("<s></s><pad>").unwrap();
    assert_eq!([0, 2, 1].map(|id| ids.contains(&id)), [false, false, true]);
}

#[test]
fn a_special_token_without_an_embedding_is_left_out() {
    for (base, recipe, rows) in [("bart", "led-tok-sep", 399), ("t5", "longt5-tok-sep", 297)] {
        let blueprint = Variant::of(base, json!({ "vocab_size": rows })).blueprint(recipe);
        assert_eq!(blueprint.inputs.vocabulary().added_id("<node>"), Some(rows));
    }
}

#[test]
fn unknown_text_is_counted_in_characters() {
    let document = DocumentBuilder::new("d", "It says 保修两年 and ½é.").finish().unwrap();
    for (name, unknown) in [("t5", 7), ("led", 0)] {
        let input = tiny(name, "qasper", &[]).input(&document, Some("Why 不?")).unwrap();
        assert_eq!((input.unknown.unknown_characters, input.unknown.characters), (unknown, 21));
    }
}

#[test]
fn a_saved_model_with_changed_weights_is_refused_also_as_a_checkpoint() {
    let variant = Variant::of("led", json!({}));
    let folder = variant.save(&variant.model());
    let path = folder.join("model.safetensors");
    // Other programs find the model's tensors and no more.
    assert_eq!(Tensor::read_safetensors(&path).unwrap().len(), tensors(&variant.model()).len());
    let mut bytes = fs::read(&path).unwrap();
    let half = bytes.len() / 2;
    bytes[half..].fill(0);
    fs::write(path, bytes).unwrap();
    for opened in [reopen(&folder), language_model(&folder, &[])] {
        assert!(opened.err().unwrap().to_string().contains("fails the checksum"));
    }
}

#[test]
fn a_trained_model_as_checkpoint_keeps_the_row_of_each_token_and_type() {
    let variant = Variant::of("led", json!({}));
    let sets = ["infusion={emb=['type'], tok=['type', 'sep']}"];
    let first = language_model(&variant.folder, &sets).unwrap();
    let sets = [
        "infusion={emb=['type'], tok=['depth', 'type']}",
        "input.node_types=['p', 'note', 'title', 'abstract', 'article-title']",
    ];
    let second = language_model(&variant.save(&first), &sets).unwrap();
    let token_row = |model: &Model, name: &str| {
        let id = model.blueprint.inputs.vocabulary().added_id(name).unwrap();
        tensors(model)["led.shared.weight"].get(id.into())
    };
    let type_row = |model: &Model, name: &str| {
        let (_, labels) = model.blueprint.inputs.table_labels().next().unwrap();
        let place = labels.iter().position(|label| label == name).map_or(0, |place| place + 1);
        tensors(model)["infusion.type.weight"].get(place as i64)
    };
    for name in ["article-title", "abstract", "title", "p"] {
        let token = format!("<{name}>");
        assert!(token_row(&second, &token).equal(&token_row(&first, &token)), "{name}");
        assert!(type_row(&second, name).equal(&type_row(&first, name)), "{name}");
    }
    assert!(type_row(&second, "none").equal(&type_row(&first, "none")));
    let [old, new] = [&first, &second].map(|model| tensors(model)["led.shared.weight"].get(400));
    assert!(!new.equal(&old), "a depth token took the row of a type's");
}
