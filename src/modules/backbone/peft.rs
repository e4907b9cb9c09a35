//! A PEFT adapter as a checkpoint: its base with the adapter merged in.

use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::Result;
use crate::nn::{DOWN, UP, Weights, merge_adapters};
use crate::support::error::{Blame, bad_input, require};
use crate::support::files;

pub(crate) const ADAPTER_FILE: &str = "adapter_config.json";
pub(crate) const ADAPTER_WEIGHTS_FILE: &str = "adapter_model.safetensors";
/// What PEFT puts before the names of a model's tensors.
pub(crate) const WRAPPER: &str = "base_model.model.";

const REMEDY: &str =
    "merge the adapter in Python with `merge_and_unload()`, and save the model with its tokenizer";
/// Keys that make an adapter compute something else than plain LoRA.
const VARIANTS: [&str; 10] = [
    "use_dora",
    "use_qalora",
    "fan_in_fan_out",
    "lora_bias",
    "alpha_pattern",
    "layer_replication",
    "trainable_token_indices",
    "target_parameters",
    "alora_invocation_tokens",
    "arrow_config",
];

/// `adapter_config.json`.
#[derive(Deserialize)]
pub(super) struct PeftAdapter {
    peft_type: String,
    base_model_name_or_path: Option<String>,
    revision: Option<String>,
    lora_alpha: Option<f64>,
    #[serde(default)]
    use_rslora: bool,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl PeftAdapter {
    pub fn read(path: &Path) -> Result<Self> {
        let adapter: Self = files::read_json(path)?;
        let is_set = |key: &&str| match adapter.others.get(*key) {
            None | Some(Value::Null | Value::Bool(false)) => false,
            Some(value) => value.as_object().is_none_or(|table| !table.is_empty()),
        };
        // Other ways to start an adapter also change the base's weights.
        let start = adapter.others.get("init_lora_weights").and_then(Value::as_str);
        let changes_base = start.is_some_and(|it| !["gaussian", "eva", "orthogonal"].contains(&it));
        // PEFT's copy of the token embeddings is not tied to the output layer, as ours would be.
        let copies =
            adapter.others.get("modules_to_save").map(Value::to_string).unwrap_or_default();
        let unties = regex::regex!("embed_tokens|tok_embeddings|shared").is_match(&copies)
            && !copies.contains("lm_head")
            && !is_set(&"ensure_weight_tying");
        let variant = (adapter.peft_type != "LORA").then_some("peft_type");
        match variant
            .or(VARIANTS.into_iter().find(is_set))
            .or(unties.then_some("modules_to_save"))
            .or(changes_base.then_some("init_lora_weights"))
        {
            Some(key) => Err(bad_input!(
                "{}: only plain LoRA is read, which its `{key}` rules out; {REMEDY}",
                path.display()
            )),
            None => Ok(adapter),
        }
    }

    /// The base's name. As in transformers, a folder is relative to the working directory.
    pub fn base(&self) -> Result<String> {
        let name = self.base_model_name_or_path.as_ref().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| bad_input!("it has no `base_model_name_or_path`"))?;
        Ok(match &self.revision {
            _ if Path::new(name).is_dir() => std::path::absolute(name)?.display().to_string(),
            Some(revision) => format!("{name}@{revision}"),
            None => name.clone(),
        })
    }

    /// Merges the adapter's tensors in `file` into the base's `weights`. Whole tensors, such as a
    /// classifier's, replace the base's.
    pub fn apply(&self, file: &Path, weights: &mut Weights) -> Result<()> {
        let (own, stored) = (Weights::open(file)?, weights.names());
        // The adapter's class may have a prefix that the base's lacks, or the other way round.
        let in_base = |name: &str| {
            let extends = |long: &str, short: &str| {
                long.split_once('.').is_some_and(|(_, rest)| rest == short)
            };
            let exact = stored.iter().find(|it| *it == name);
            let others = stored.iter().filter(|it| extends(it, name) || extends(name, it));
            exact.or_else(|| others.exactly_one().ok())
        };
        for source in own.names() {
            let name = source.trim_start_matches(WRAPPER).replace(".base_layer.", ".");
            let part = [DOWN, UP].into_iter().find_map(|it| Some((name.strip_suffix(it)?, it)));
            let target = match part {
                Some((layer, part)) => in_base(&format!("{layer}weight"))
                    .map(|matrix| format!("{}{part}", matrix.trim_end_matches("weight"))),
                None => (!name.contains(".lora_")).then(|| in_base(&name).unwrap_or(&name).clone()),
            };
            let target = target.ok_or_else(|| {
                bad_input!(
                    "{}: `{source}` belongs to no linear layer of the base; {REMEDY}",
                    file.display()
                )
            })?;
            weights.adopt(&target, &own, &source);
        }
        require!(!own.names().is_empty(), "{} holds no tensors", file.display());
        let (alpha, root) =
            (self.lora_alpha.unwrap_or(8.0), if self.use_rslora { 0.5 } else { 1.0 });
        merge_adapters(weights, |rank| alpha / (rank as f64).powf(root)).blame(file.display())
    }
}
