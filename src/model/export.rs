//! A trained model as a folder that Hugging Face transformers loads.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use tch::{Device, Kind};

use super::spec::INFUSION_PREFIX;
use super::{Model, ModelSpec, Purpose, SavedModel, is_task_parameter, peft, training_examples};
use crate::data::input::{AnswerFrame, InputScope, TOKENIZER_FILE};
use crate::modules::backbone::{CONFIG_FILE, GENERATION_FILE, WEIGHTS_FILE};
use crate::modules::encoded::TOKENS;
use crate::modules::head::{self, GENERATOR};
use crate::nn::weights;
use crate::support::error::{Blame, bad_input, require};
use crate::support::files;
use crate::support::wording::quoted;
use crate::{Registry, Result};

const HEADS_FILE: &str = "heads.safetensors";
const MODULE_FILE: &str = "module.json";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// A whole model, with any adapters merged.
    Whole,
    /// A PEFT adapter for the model's checkpoint.
    Adapter,
    /// A whole model for Python's `to_torch`, which adds the `emb` tables and needs no decoder.
    Module,
}

/// Writes the folder `out` atomically, and returns notes for the user.
pub(crate) fn export(
    folder: &Path,
    out: &Path,
    form: Form,
    registry: &Registry,
) -> Result<Vec<String>> {
    let saved = SavedModel::read(folder, registry)?;
    let refuse = |reason: String| {
        bad_input!(
            "{}: transformers cannot give this model's logits, as {reason}; nothing was written. `docstruct predict` runs it",
            folder.display()
        )
    };
    if let Some(reason) = obstacle(&saved.spec, form, registry)? {
        return Err(refuse(reason));
    }
    let is_free = !out.exists() || out.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    require!(is_free, "{} is there already and not empty; choose another `--out`", out.display());
    let changes_checkpoint = saved.changes_checkpoint;
    let model = saved.blueprint(registry)?.build(Purpose::Saved, Device::Cpu, registry)?;
    if form == Form::Adapter {
        peft::check(&model, changes_checkpoint).blame(folder.display())?;
    }
    let (architecture, answer) =
        (&model.blueprint.architecture, &model.blueprint.info.frame.answer);
    if answer.is_some() && !model.with_decoder && form != Form::Module {
        return Err(refuse(
            "it has no decoder, and transformers would draw one at random".to_owned(),
        ));
    }
    let vocabulary = model.blueprint.inputs.vocabulary();
    let (heads, backbone): (Vec<_>, Vec<_>) =
        model.parameters.all().into_iter().partition(|(name, _)| {
            is_task_parameter(name) || name.split('.').next() == Some(INFUSION_PREFIX)
        });
    let (adapters, mut backbone): (Vec<_>, Vec<_>) =
        backbone.into_iter().partition(|(name, _)| peft::is_adapter(name));
    if form != Form::Adapter {
        backbone.iter_mut().for_each(|(_, tensor)| *tensor = tensor.to_kind(Kind::Float));
        peft::merge(&model, &mut backbone, &adapters);
    }
    let Some(class) = architecture.export(&mut backbone) else {
        return Err(refuse(format!("it has no class for `{}`", model.spec().encoder.name)));
    };
    let mut config = architecture.config(vocabulary.size())?;
    config["architectures"] = json!([class]);
    files::create_folder_atomically(out, |out| {
        training_examples(folder)?.write(out)?;
        if !heads.is_empty() {
            weights::save(&out.join(HEADS_FILE), &heads, None)?;
        }
        if form == Form::Module {
            files::write_json(&out.join(MODULE_FILE), &describe_module(&model, registry)?)?;
        }
        if form == Form::Adapter {
            return peft::write(&model, &adapters, class, out);
        }
        weights::save(&out.join(WEIGHTS_FILE), &backbone, None)?;
        for (name, text) in architecture.files() {
            files::write_text(&out.join(name), text)?;
        }
        files::write_json(&out.join(CONFIG_FILE), &config)?;
        if let Some(answer) = answer {
            let settings = generation_config(&model, &config, answer)?;
            files::write_json(&out.join(GENERATION_FILE), &settings)?;
        }
        files::write_json(&out.join(TOKENIZER_FILE), &vocabulary.with_added_tokens()?)?;
        // Only `eos_token_id` may be a list.
        let end = answer.as_ref().map(|answer| answer.end);
        let id = |key: &str| {
            config.get(key)?.as_u64().map(|id| id as u32).or(end.filter(|_| key == "eos_token_id"))
        };
        let token = |key: &str| id(key).and_then(|id| vocabulary.token(id));
        let mut tokens = json!({ "tokenizer_class": "PreTrainedTokenizerFast" });
        for name in ["bos_token", "eos_token", "pad_token"] {
            token(&format!("{name}_id")).into_iter().for_each(|token| tokens[name] = token.into());
        }
        if vocabulary.reads_pairs() {
            let types = model.blueprint.info.frame.token_types.map(|_| "token_type_ids");
            let names = itertools::chain!(["input_ids"], types, ["attention_mask"]);
            tokens["model_input_names"] = names.collect();
            tokens["model_max_length"] = model.blueprint.inputs.max_tokens().into();
        }
        // A chat template may use other tokens than the model's configuration names.
        let file = out.join("tokenizer_config.json");
        if file.exists() {
            let named: Map<_, Value> = files::read_json(&file)?;
            named.into_iter().filter(|it| !it.1.is_null()).for_each(|(key, it)| tokens[key] = it);
        }
        files::write_json(&file, &tokens)
    })?;

    let mut notes = vec![format!("wrote {}, for {class}", out.display())];
    let inputs = match (answer, model.blueprint.info.frame.token_types) {
        (_, Some(_)) => "`input_ids` and `token_type_ids`",
        (Some(answer), None) if !answer.continues_input => "`input_ids` and `global_attention`",
        _ => "`input_ids`",
    };
    notes.push(format!("its inputs are {inputs} of `docstruct inspect MODEL DOC --json`"));
    if let Some(answer) = answer.as_ref().filter(|answer| answer.continues_input) {
        notes.push(format!("to generate, append the id {} to them", answer.decoder_start));
    }
    notes.extend(peft::note_on_base(&model).filter(|_| form == Form::Adapter));
    if model.spec().input.scope != InputScope::Document {
        let then = answer.as_ref().map_or("", |_| ", and give the decoder their states end to end");
        notes.push(format!("encode each of the `segments` there on its own{then}"));
    }
    if model.spec().select.is_some() {
        let selector = folder.join("selector");
        notes.push(format!("this is the reader alone; its selector is {}", selector.display()));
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

/// Why transformers cannot compute the model's logits, if it cannot.
fn obstacle(spec: &ModelSpec, form: Form, registry: &Registry) -> Result<Option<String>> {
    if !spec.infusion.emb.is_empty() && form != Form::Module {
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

/// What `to_torch` needs besides the weights: for each head, its type and whether it reads the decoder.
fn describe_module(model: &Model, registry: &Registry) -> Result<Value> {
    let (info, mut heads) = (&model.blueprint.info, Map::new());
    for (name, spec) in &model.spec().heads {
        let head = registry.heads.build(&spec.head)?;
        let (reads, decodes) = (head.reads(), head.needs_decoder(info));
        heads.insert(
            name.clone(),
            json!({ "type": spec.head.name, "reads": reads, "decodes": decodes }),
        );
    }
    let start = info.frame.answer.as_ref().map(|answer| answer.decoder_start);
    Ok(json!({ "heads": heads, "has_decoder": model.with_decoder, "decoder_start": start }))
}

fn generation_config(model: &Model, config: &Value, answer: &AnswerFrame) -> Result<Value> {
    let ids = ["decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id"];
    let mut settings: Map<_, _> =
        ids.into_iter().filter_map(|key| Some((key.into(), config.get(key)?.clone()))).collect();
    let search = model.spec().heads.values().find_map(|it| head::search_of(&it.head).transpose());
    settings.extend(search.transpose()?.into_iter().flat_map(|it| it.for_transformers(answer)));
    if answer.continues_input {
        let ends = [answer.end].iter().chain(&answer.other_ends).copied().collect();
        settings.insert("eos_token_id".into(), ends);
    }
    Ok(settings.into())
}
