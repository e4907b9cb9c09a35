//! Starting from a model that docstruct trained. The new recipe may have other labels and tokens,
//! or another order of them, so their rows are matched by name.

use std::mem::discriminant;
use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;

use super::HEADS_PREFIX;
use super::spec::{FORMAT, HeadSpec, INFUSION_PREFIX, ModelSpec};
use crate::data::input::InputBuilder;
use crate::modules::backbone::{SPEC_FILE, SearchSettings, WEIGHTS_FILE};
use crate::modules::head::{self, CLASSIFIER, NODE_CLASSIFIER};
use crate::nn::{RowSources, Weights, merge_adapters};
use crate::support::error::{Blame, require};
use crate::support::wording::quoted;
use crate::support::{hash, stored};
use crate::task::prediction::OutputKind;
use crate::{Registry, Result};

/// The part of a model's `docstruct.json` that describes its weights and tokenizer.
#[derive(Deserialize)]
pub(super) struct Origin {
    model: ModelSpec,
    /// Absent in the models of 0.1.0.
    weights_sha256: Option<String>,
    /// Whether the model learnt to read the ordinary tokens that were added to its tokenizer.
    #[serde(default)]
    pub reads_added_tokens: bool,
}

impl Origin {
    /// `None` for a checkpoint that docstruct did not write.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        stored::read_if_there(&folder.join(SPEC_FILE), FORMAT, "get a whole copy of the folder")
    }

    pub fn verify_weights(&self, folder: &Path) -> Result<()> {
        let path = folder.join(WEIGHTS_FILE);
        if let Some(expected) = &self.weights_sha256 {
            require!(
                hash::of_file(&path)? == *expected,
                "{} is damaged: it has changed since it was written, and fails the checksum in `{SPEC_FILE}`",
                path.display()
            );
        }
        Ok(())
    }

    /// How the model searched for its summaries, if it wrote any.
    pub fn summary_search(&self) -> Result<Option<SearchSettings>> {
        let own = self.model.heads.values().find(|head| head.output == OutputKind::Summary);
        own.map_or(Ok(None), |own| head::search_of(&own.head))
    }

    pub fn has_adapters(&self) -> bool {
        self.model.lora.is_some()
    }

    /// A model that was trained with LoRA starts another as a plain one.
    pub fn merge_adapters(&self, weights: &mut Weights) -> Result<()> {
        self.model.lora.iter().try_for_each(|lora| merge_adapters(weights, |_| lora.scale()))
    }

    /// The tokens that the checkpoint's model added to the tokenizer of `inputs`.
    pub fn added_tokens(&self, inputs: &InputBuilder, registry: &Registry) -> Result<Vec<String>> {
        let earlier = self.model.inputs(inputs.vocabulary().without_added(), usize::MAX, registry);
        Ok(earlier?.vocabulary().added().to_vec())
    }

    /// Matches the rows of a model of `spec` to the stored rows, and returns notes on the
    /// differences. A stored head that does not fit its new settings is removed from `weights`.
    pub fn match_rows(
        &self,
        spec: &ModelSpec,
        inputs: &InputBuilder,
        weights: &mut Weights,
        registry: &Registry,
    ) -> Result<(RowSources, Vec<String>)> {
        let earlier = self.model.inputs(inputs.vocabulary().without_added(), usize::MAX, registry);
        let earlier = earlier.blame("cannot match the tokens of the checkpoint's model")?;
        let mut rows = RowSources::default();
        let mut notes = Vec::new();

        let (old, new) = (earlier.vocabulary().added(), inputs.vocabulary().added());
        let first = inputs.vocabulary().size() - new.len();
        // A new token past the old ones already has a fresh row.
        let moves = sources(old, new).into_iter().enumerate();
        let moves = moves.filter(|&(place, source)| source.is_some() || place < old.len());
        rows.tokens =
            moves.map(|(place, from)| (first + place, from.map(|it| first + it))).collect();
        notes.extend(changes("structural tokens", old, new));

        for (signal, new) in inputs.table_labels() {
            let Some((_, old)) = earlier.table_labels().find(|&(name, _)| name == signal) else {
                continue;
            };
            // Row 0 is for tokens without a label.
            let labelled = sources(&old, &new).into_iter().map(|row| row.map(|row| row + 1));
            let table = [Some(0)].into_iter().chain(labelled).collect();
            rows.tensors.insert(format!("{INFUSION_PREFIX}.{signal}.weight"), table);
            notes.extend(changes(&format!("the `emb` table `{signal}`"), &old, &new));
        }

        for (name, new) in &spec.heads {
            let Some(old) = self.model.heads.get(name) else { continue };
            let prefix = format!("{HEADS_PREFIX}.{name}.");
            let has_row_per_label = [CLASSIFIER, NODE_CLASSIFIER].contains(&new.head.name.as_str())
                && discriminant(&old.output) == discriminant(&new.output);
            match (has_same_layers(old, new), old.output.labels(), new.output.labels()) {
                (true, ..) if old.output == new.output => {}
                (true, Some(old_labels), Some(labels)) if has_row_per_label => {
                    for part in ["weight", "bias"] {
                        let tensor = format!("{prefix}output.{part}");
                        rows.tensors.insert(tensor, sources(old_labels, labels));
                    }
                    notes.extend(changes(&format!("the head `{name}`"), old_labels, labels));
                }
                _ => {
                    let own = weights.names().into_iter().filter(|name| name.starts_with(&prefix));
                    own.for_each(|name| weights.remove(&name));
                }
            }
        }
        Ok((rows, notes))
    }
}

/// Whether two heads have the same layers on the same states.
fn has_same_layers(old: &HeadSpec, new: &HeadSpec) -> bool {
    let setting = |head: &HeadSpec, key| head.head.own.get(key).filter(|it| !it.is_null()).cloned();
    old.head.name == new.head.name
        && ["reads", "state", "width"].into_iter().all(|key| setting(old, key) == setting(new, key))
}

/// For each of the `new` names, its index among the `old` ones.
fn sources(old: &[String], new: &[String]) -> Vec<Option<usize>> {
    let places = old.iter().zip(0..).into_group_map();
    let source = |(place, name): (usize, &String)| {
        // Two signals may share a label, and so two tokens may share a name.
        if old.get(place) == Some(name) { Some(place) } else { Some(places.get(name)?[0]) }
    };
    new.iter().enumerate().map(source).collect()
}

/// Notes on which rows of `owner` are new, and which stored rows are dropped.
fn changes(owner: &str, old: &[String], new: &[String]) -> Vec<String> {
    let line = |names: &[String], others: &[String], what: &str| {
        let only = names.iter().zip(sources(others, names)).filter(|(_, place)| place.is_none());
        let only = only.map(|(name, _)| name).collect_vec();
        (!only.is_empty()).then(|| format!("{owner}: {what} {}", quoted(only)))
    };
    let lines =
        [line(new, old, "new rows for"), line(old, new, "unused rows of the checkpoint for")];
    lines.into_iter().flatten().collect()
}
