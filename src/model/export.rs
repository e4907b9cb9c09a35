//! A trained model as a folder that Hugging Face transformers loads.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};
use tch::{Device, Tensor};

use super::{Model, ModelSpec, Purpose, SavedModel, is_task_parameter, training_examples};
use crate::data::input::{InputScope, TOKENIZER_FILE};
use crate::modules::backbone::{CONFIG_FILE, WEIGHTS_FILE};
use crate::modules::encoded::TOKENS;
use crate::modules::head::GENERATOR;
use crate::nn::weights;
use crate::support::error::{bad_input, require};
use crate::support::files;
use crate::support::wording::quoted;
use crate::{Registry, Result};

const HEADS_FILE: &str = "heads.safetensors";

/// Writes `out`, whole or not at all, and returns what its user has to know.
pub(crate) fn export(folder: &Path, out: &Path, registry: &Registry) -> Result<Vec<String>> {
    let saved = SavedModel::read(folder, registry)?;
    let refuse = |reason: String| {
        bad_input!(
            "{}: transformers cannot give this model's logits, as {reason}; nothing was written. `docstruct predict` runs it",
            folder.display()
        )
    };
    if let Some(reason) = obstacle(&saved.spec, registry)? {
        return Err(refuse(reason));
    }
    let is_free = !out.exists() || out.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    require!(is_free, "{} is there already and not empty; choose another `--out`", out.display());
    let model = saved.blueprint(registry)?.build(Purpose::Saved, Device::Cpu, registry)?;
    if model.backbone.decoder.is_none() {
        return Err(refuse(
            "it has no decoder, and transformers would draw one at random".to_owned(),
        ));
    }
    let vocabulary = model.blueprint.inputs.vocabulary();
    let mut config = model.blueprint.architecture.config(vocabulary.size())?;
    let class = match config["model_type"].as_str().unwrap_or_default() {
        "led" => "LEDForConditionalGeneration",
        "t5" => "T5ForConditionalGeneration",
        "longt5" => "LongT5ForConditionalGeneration",
        other => return Err(refuse(format!("it has no class for `{other}`"))),
    };
    config["architectures"] = json!([class]);
    let (heads, mut backbone): (Vec<_>, Vec<_>) =
        model.parameters.all().into_iter().partition(|(name, _)| is_task_parameter(name));
    if config["tie_word_embeddings"] == false {
        backbone.extend(untied_tables(&backbone));
    }
    files::create_folder_atomically(out, |out| {
        training_examples(folder)?.write(out)?;
        weights::save(&out.join(WEIGHTS_FILE), &backbone, None)?;
        if !heads.is_empty() {
            weights::save(&out.join(HEADS_FILE), &heads, None)?;
        }
        files::write_json(&out.join(CONFIG_FILE), &config)?;
        files::write_json(
            &out.join("generation_config.json"),
            &generation_config(&model, &config),
        )?;
        files::write_json(&out.join(TOKENIZER_FILE), &vocabulary.with_added_tokens()?)?;
        // Only `eos_token_id` may be a list.
        let id = |key: &str| {
            Some(config.get(key)?.as_u64().map_or(vocabulary.special().end, |id| id as u32))
        };
        let token = |key: &str| id(key).and_then(|id| vocabulary.token(id));
        let mut tokens = json!({ "tokenizer_class": "PreTrainedTokenizerFast" });
        for name in ["bos_token", "eos_token", "pad_token"] {
            token(&format!("{name}_id")).into_iter().for_each(|token| tokens[name] = token.into());
        }
        files::write_json(&out.join("tokenizer_config.json"), &tokens)
    })?;

    let mut notes = vec![format!("wrote {}, for {class}", out.display())];
    notes.push(
        "its inputs are `input_ids` and `global_attention` of `docstruct inspect MODEL DOC --json`"
            .to_owned(),
    );
    if model.spec().input.scope != InputScope::Document {
        notes.push("encode each of the `segments` there on its own, and give the decoder their states end to end".to_owned());
    }
    if !heads.is_empty() {
        let names = heads.iter().filter_map(|(name, _)| name.split('.').nth(1)).unique();
        notes.push(format!(
            "transformers has no place for the heads {}; their weights are in {HEADS_FILE}",
            quoted(names)
        ));
    }
    Ok(notes)
}

/// The copies of LED's token embeddings that transformers needs when they are not tied. It would
/// draw them at random.
fn untied_tables(tensors: &[(String, Tensor)]) -> Vec<(String, Tensor)> {
    let find = |wanted: &str| tensors.iter().find(|(name, _)| name == wanted);
    let Some((_, shared)) = find("led.shared.weight") else { return Vec::new() };
    let names = ["encoder", "decoder"].map(|stack| format!("led.{stack}.embed_tokens.weight"));
    let missing = names.into_iter().filter(|name| find(name).is_none());
    missing.map(|name| (name, shared.shallow_clone())).collect()
}

/// What the model does between its tokens and its logits that transformers has no layer for.
fn obstacle(spec: &ModelSpec, registry: &Registry) -> Result<Option<String>> {
    if !spec.infusion.emb.is_empty() {
        let signals = spec.infusion.emb.iter().map(|signal| &signal.name);
        return Ok(Some(format!("it adds `emb` tables to its embeddings: {}", quoted(signals))));
    }
    if !spec.graph.is_empty() {
        return Ok(Some(format!("it has graph modules: {}", quoted(spec.graph.keys()))));
    }
    for (name, head) in spec.heads.iter().filter(|(_, head)| head.head.name == GENERATOR) {
        if registry.heads.build(&head.head)?.reads() != [TOKENS]
            || head.head.own.get("question_once") == Some(&true.into())
        {
            return Ok(Some(format!(
                "the decoder of `{name}` does not attend to the encoder's plain output"
            )));
        }
    }
    Ok(None)
}

fn generation_config(model: &Model, config: &Value) -> Value {
    let ids = ["decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id"];
    let mut settings: Value =
        ids.into_iter().filter_map(|key| Some((key, config.get(key)?.clone()))).collect();
    if let Some(head) = model.spec().heads.values().find(|head| head.head.name == GENERATOR) {
        for (theirs, ours) in [
            ("num_beams", "beams"),
            ("max_length", "max_tokens"),
            ("length_penalty", "length_penalty"),
        ] {
            settings[theirs] = head.head.own.get(ours).cloned().into();
        }
    }
    settings
}
