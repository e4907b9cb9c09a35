//! Checkpoints in all their forms, and saved models.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::nn::weights;
use crate::support::files;
use crate::{BadInput, DeviceChoice};

type Tensors = HashMap<String, Tensor>;

/// A copy of a tiny checkpoint whose tensors `change` has edited.
fn edited(name: &str, change: impl FnOnce(&mut Tensors)) -> (TempDir, PathBuf) {
    let (temporary, source) = (TempDir::new().unwrap(), fixture("checkpoints").join(name));
    let folder = temporary.path().join(name);
    fs::create_dir(&folder).unwrap();
    for file in ["config.json", "tokenizer.json"] {
        fs::copy(source.join(file), folder.join(file)).unwrap();
    }
    let mut tensors = tensors_of(name);
    change(&mut tensors);
    Tensor::write_safetensors(
        &tensors.into_iter().collect::<Vec<_>>(),
        folder.join("model.safetensors"),
    )
    .unwrap();
    (temporary, folder)
}

fn tensors_of(name: &str) -> Tensors {
    Tensor::read_safetensors(fixture("checkpoints").join(name).join("model.safetensors"))
        .unwrap()
        .into_iter()
        .collect()
}

fn logits(model: &Model) -> Tensor {
    model.teacher_forced_logits(&input_of((5..40).collect(), 2), &[7, 8, 9])
}

fn logits_of(folder: &Path) -> Tensor {
    logits(&language_model(folder, &[]).unwrap())
}

fn refusal(folder: &Path, sets: &[&str]) -> String {
    let error = language_model(folder, sets).err().expect("an error");
    assert!(error.is::<BadInput>(), "{error:#}");
    format!("{error:#}")
}

#[test]
fn a_pickle_with_vocab_and_merges_loads_as_safetensors_does() {
    let [pickled, plain] = ["led-bin", "led"]
        .map(|name| language_model(&fixture("checkpoints").join(name), &[]).unwrap());
    assert!(logits(&pickled).equal(&logits(&plain)));
    assert_eq!(pickled.parameters.count(), plain.parameters.count(), "the head is no longer tied");
}

#[test]
fn tokenizers_give_pythons_ids() {
    let cases: Value = files::read_json(&fixture("expected/tokens.json")).unwrap();
    for (name, family) in [("led", "led"), ("led-bin", "led"), ("t5", "t5")] {
        let model = tiny(name, "qasper", &[]);
        for case in cases[family].as_array().unwrap() {
            let ids =
                model.blueprint.inputs.vocabulary().encode(case["text"].as_str().unwrap()).unwrap();
            assert_eq!(Value::from(ids), case["ids"], "{name} {case}");
        }
    }
}

#[test]
fn control_tokens_in_text_stay_text() {
    let text = "a </s> b <s> <pad> <mask> <p> <extra_id_0> x</s>";
    let document = DocumentBuilder::new("d", text).finish().unwrap();
    for name in ["led", "led-bin", "t5"] {
        let model = tiny(name, "qasper", &["infusion.tok=['type']"]);
        let (input, vocabulary) =
            (model.input(&document, Some(text)).unwrap(), model.blueprint.inputs.vocabulary());
        let title = input.nodes[0].tokens.clone();
        // Decoding drops control tokens, so the text comes back whole only if none is among its ids.
        for range in [input.question.clone().unwrap(), title.start + 1..title.end] {
            assert_eq!(vocabulary.decode(&input.ids[range]).unwrap(), text, "{name}");
        }
    }
}

#[test]
fn a_missing_or_misshapen_tensor_is_named() {
    let name = "led.encoder.layers.1.fc1.weight";
    let (_guard, folder) = edited("led", |tensors| drop(tensors.remove(name)));
    assert!(
        refusal(&folder, &[]).ends_with(&format!("model.safetensors: tensor `{name}` is missing"))
    );
    let (_guard, folder) =
        edited("led", |tensors| drop(tensors.insert(name.into(), tensors[name].tr().contiguous())));
    assert!(
        refusal(&folder, &[])
            .ends_with(&format!("tensor `{name}` has shape [16, 32], not [32, 16]"))
    );
    let (_guard, folder) = edited("led", |_| {});
    let mut config: Value = files::read_json(&folder.join("config.json")).unwrap();
    config["tie_word_embeddings"] = false.into();
    files::write_json(&folder.join("config.json"), &config).unwrap();
    assert!(refusal(&folder, &[]).ends_with("tensor `lm_head.weight` is missing"));
}

#[test]
fn a_cut_off_file_or_the_wrong_family_is_refused() {
    let (_guard, folder) = edited("led", |_| {});
    assert!(refusal(&folder, &["encoder.max_tokens=641"]).contains("has 640 positions"));
    assert!(
        refusal(
            &fixture("checkpoints/t5"),
            &[
                "encoder.type=led",
                &format!("encoder.checkpoint={}", fixture("checkpoints/t5").display())
            ]
        )
        .contains("of type `t5`")
    );
    fs::File::options()
        .write(true)
        .open(folder.join("model.safetensors"))
        .unwrap()
        .set_len(30_000)
        .unwrap();
    assert!(refusal(&folder, &[]).contains("model.safetensors is damaged"));
}

#[test]
fn embeddings_load_under_any_of_their_names() {
    let (_guard, folder) = edited("longt5-local", |tensors| {
        let shared = tensors.remove("shared.weight").unwrap();
        tensors.insert("decoder.embed_tokens.weight".into(), shared);
    });
    assert!(logits_of(&folder).equal(&logits_of(&fixture("checkpoints/longt5-local"))));
}

#[test]
fn a_stored_head_wins_over_a_config_that_calls_it_tied() {
    let (_guard, folder) = edited("t5", |tensors| {
        drop(tensors.insert("lm_head.weight".into(), &tensors["shared.weight"] * 2.0))
    });
    assert_close(&logits_of(&folder), &(logits_of(&fixture("checkpoints/t5")) * 2.0), "logits");
}

#[test]
fn half_precision_weights_become_fp32() {
    let (_guard, folder) = edited("led", |tensors| {
        tensors.values_mut().for_each(|tensor| *tensor = tensor.to_kind(tch::Kind::Half))
    });
    let model = language_model(&folder, &[]).unwrap();
    assert!(model.parameters.all().iter().all(|(_, tensor)| tensor.kind() == tch::Kind::Float));
    assert!(max_difference(&logits(&model), &logits_of(&fixture("checkpoints/led"))) < 0.05);
}

#[test]
fn added_tokens_take_spare_rows_first_and_keep_the_old_ones() {
    // LED has 400 tokens and rows; the T5 family has 300 tokens and 306 rows.
    for (name, signal, rows) in
        [("led", "type", 404), ("flan", "type", 306), ("flan", "depth", 320)]
    {
        let folder = fixture("checkpoints").join(name);
        let (grown, before) = (
            logits(&language_model(&folder, &[&format!("infusion.tok=['{signal}']")]).unwrap()),
            logits_of(&folder),
        );
        assert_eq!(grown.size(), [3, rows]);
        assert_close(&grown.narrow(1, 0, before.size()[1]), &before, name);
    }
}

#[test]
fn bart_lends_led_its_positions_but_not_its_dropout() {
    let model = tiny("bart", "qasper", &[]);
    let bart = tensors_of("bart")["encoder.embed_positions.weight"].narrow(0, 2, 64);
    let tensors: Tensors = model.parameters.all().into_iter().collect();
    assert!(tensors["led.encoder.embed_positions.weight"].equal(&bart.repeat([16384 / 64, 1])));
    let config = model.blueprint.architecture.config(0).unwrap();
    assert_eq!(
        [&config["attention_dropout"], &config["activation_dropout"], &config["dropout"]],
        [0.0, 0.0, 0.1]
    );
    assert!(
        config["model_type"] == "led"
            && config["attention_window"] == 1024
            && config["no_repeat_ngram_size"].is_null()
    );
}

#[test]
fn a_warm_start_is_t5_within_the_radius_and_names_what_is_new() {
    let folder = fixture("checkpoints/flan");
    let warm = |attention: &str| {
        let encoder = format!(
            "encoder={{type='longt5', checkpoint='{}', attention='{attention}'}}",
            folder.display()
        );
        language_model(&folder, &[&encoder]).unwrap()
    };
    assert_close(&logits(&warm("local")), &logits_of(&folder), "logits");
    assert!(warm("local").new_tensors().is_empty());
    let new = |block, name| {
        format!("encoder.block.{block}.layer.0.TransientGlobalSelfAttention.global_{name}.weight")
    };
    assert_eq!(
        warm("transient-global").new_tensors(),
        [new(0, "relative_attention_bias"), new(0, "input_layer_norm"), new(1, "input_layer_norm")]
    );
}

#[test]
fn a_saved_model_predicts_as_before_and_tolerates_no_gap() {
    let (document, registry) = (document(6), Registry::builtin());
    for (name, task) in itertools::iproduct!(
        ["led-bin", "bart", "t5", "flan", "longt5-tglobal"],
        ["qasper", "evidence-inference"]
    ) {
        let model = tiny(name, task, &["infusion={emb=['type'], tok=['depth']}"]);
        let temporary = TempDir::new().unwrap();
        let folder = temporary.path().join("model");
        model.save(&folder, Value::Null, &Registry::builtin()).unwrap();
        let reopened = Model::open(&folder, DeviceChoice::Cpu, &registry).unwrap();
        let input = model.sample(&document).input;
        assert_eq!(reopened.sample(&document).input, input);
        assert_eq!(
            reopened.predict(&document, &input).unwrap(),
            model.predict(&document, &input).unwrap(),
            "{name} {task}"
        );

        let mut tensors = model.parameters.all();
        tensors.retain(|(name, _)| name != "infusion.type.weight");
        weights::save(&folder.join("model.safetensors"), &tensors, None).unwrap();
        // The models of 0.1.0 have no checksum.
        let mut spec: Value = files::read_json(&folder.join("docstruct.json")).unwrap();
        spec["weights_sha256"].take();
        files::write_json(&folder.join("docstruct.json"), &spec).unwrap();
        let error = Model::open(&folder, DeviceChoice::Cpu, &registry).err().unwrap();
        assert!(error.to_string().ends_with("`infusion.type.weight` is missing"));
    }
}

#[test]
fn a_tokenizer_larger_than_the_embeddings_is_refused() {
    let (_guard, folder) = edited("t5", |_| {});
    fs::copy(fixture("checkpoints/led/tokenizer.json"), folder.join("tokenizer.json")).unwrap();
    assert!(
        refusal(&folder, &[]).ends_with("the tokenizer has 400 tokens, but the model only 306")
    );
}

#[test]
fn the_random_control_redraws_layers_and_keeps_embeddings_and_norms() {
    let tensors = |randomize: &str| -> Tensors {
        tiny("led", "evidence-inference", &[&format!("encoder.randomize={randomize}")])
            .parameters
            .all()
            .into_iter()
            .collect()
    };
    let [stock, random, published] =
        ["false", "{}", "{token_embeddings=true, identical_layers=true}"].map(tensors);
    for (name, tensor) in stock.iter().filter(|(name, _)| name.starts_with("led.")) {
        let is_layer = name.contains(".layers.") && !name.contains("norm");
        assert_eq!(!random[name].equal(tensor), is_layer, "{name}");
        assert_eq!(
            !published[name].equal(tensor),
            is_layer || name == "led.shared.weight",
            "{name}"
        );
    }
    let [first, second] = [0, 1].map(|layer| format!("led.encoder.layers.{layer}.fc1.weight"));
    assert!(
        !random[&first].equal(&random[&second]) && published[&first].equal(&published[&second])
    );
    // Xavier's bound for 16 inputs and 32 outputs.
    let largest = random[&first].abs().max().double_value(&[]);
    assert!((0.95..=1.0).contains(&(largest / (6.0f64 / 48.0).sqrt())));
}
