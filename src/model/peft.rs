//! A model's LoRA tensors for others: merged into its matrices, or as a PEFT adapter.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use serde_json::json;
use tch::Tensor;

use super::Model;
use crate::Result;
use crate::data::dataset::Location;
use crate::modules::backbone::peft::{ADAPTER_FILE, ADAPTER_WEIGHTS_FILE, WRAPPER};
use crate::nn::{DOWN, UP, weights};
use crate::support::error::require;
use crate::support::files;
use crate::support::wording::quoted;

type Tensors = [(String, Tensor)];

pub(super) fn is_adapter(name: &str) -> bool {
    name.ends_with(DOWN) || name.ends_with(UP)
}

/// Adds the updates in `adapters` to the fp32 matrices in `backbone`.
pub(super) fn merge(model: &Model, backbone: &mut Tensors, adapters: &Tensors) {
    let Some(lora) = &model.spec().lora else { return };
    let adapters: HashMap<_, _> = adapters.iter().map(|(name, it)| (name.as_str(), it)).collect();
    for (name, matrix) in backbone {
        let part = |part| adapters.get(&*format!("{}{part}", name.strip_suffix("weight")?));
        if let Some((&down, &up)) = part(DOWN).zip(part(UP)) {
            *matrix = matrix.addmm(&(up * lora.scale()), down);
        }
    }
}

/// Fails unless an adapter on the model's checkpoint gives the model.
pub(super) fn check(model: &Model, changes_checkpoint: bool) -> Result<()> {
    const REMEDY: &str = "export the whole model, without `--adapter`";
    require!(model.spec().lora.is_some(), "it was not trained with LoRA; {REMEDY}");
    require!(
        !changes_checkpoint,
        "its checkpoint was converted, redrawn or merged with an earlier adapter; {REMEDY}"
    );
    let added = model.inputs().vocabulary().added();
    require!(added.is_empty(), "its checkpoint lacks the tokens {}; {REMEDY}", quoted(added));
    Ok(())
}

fn base(model: &Model) -> &str {
    model.spec().encoder.own.get("checkpoint").and_then(|name| name.as_str()).unwrap_or_default()
}

/// A saved model does not keep the path of a checkpoint's folder.
pub(super) fn note_on_base(model: &Model) -> Option<String> {
    let folder = base(model).strip_prefix(Location::SHORTENED)?;
    Some(format!("set `base_model_name_or_path` in {ADAPTER_FILE} to the path of `{folder}`"))
}

/// Writes the adapter for the transformers class `class` into the folder `out`.
pub(super) fn write(model: &Model, adapters: &Tensors, class: &str, out: &Path) -> Result<()> {
    // A class without a head has no prefix before its modules.
    let in_class = |name: &'_ str| match name.split_once('.') {
        Some((_, inner)) if class.ends_with("Model") => inner.to_owned(),
        _ => name.to_owned(),
    };
    let tensors =
        adapters.iter().map(|(name, it)| (format!("{WRAPPER}{}", in_class(name)), it.detach()));
    weights::save(&out.join(ADAPTER_WEIGHTS_FILE), &tensors.collect_vec(), None)?;
    let layers = adapters.iter().filter_map(|(name, _)| name.strip_suffix(DOWN)?.strip_suffix('.'));
    let base = base(model).trim_start_matches(Location::SHORTENED);
    let (base, revision) = base.split_once('@').map_or((base, None), |(id, at)| (id, Some(at)));
    let tasks = [("ForCausalLM", "CAUSAL_LM"), ("ForConditionalGeneration", "SEQ_2_SEQ_LM")];
    let lora = model.spec().lora.clone().unwrap_or_default();
    let settings = json!({
        "peft_type": "LORA",
        "base_model_name_or_path": base,
        "revision": revision,
        "task_type": tasks.into_iter().find(|(ending, _)| class.ends_with(ending)).map(|it| it.1),
        "auto_mapping": { "base_model_class": class, "parent_library": "transformers" },
        "r": lora.rank,
        "lora_alpha": lora.alpha,
        "lora_dropout": lora.dropout,
        "target_modules": layers.map(in_class).collect_vec(),
        "inference_mode": true,
    });
    files::write_json(&out.join(ADAPTER_FILE), &settings)
}
