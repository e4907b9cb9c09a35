//! The documents that are probed, and their states in the cache.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::examples::{ProbeExample, ProbeExamples};
use crate::data::dataset::{Example, Split, documents_of};
use crate::data::input::{Inputs, ModelInput, UnknownText};
use crate::document::Document;
use crate::model::states::{StateCache, StateFile};
use crate::model::{Blueprint, Model};
use crate::support::error::bad_input;
use crate::support::progress::Progress;
use crate::support::wording::count;
use crate::support::{interrupt, ranks};
use crate::task::probe::Probe;
use crate::{Result, Seed};

/// The documents that the encoder can read whole, each once and without a question.
pub(crate) struct Corpus {
    pub cache: StateCache,
    splits: BTreeMap<Split, CorpusSplit>,
}

struct CorpusSplit {
    /// The inputs of all documents, including those that are left out.
    inputs: Inputs,
    documents: Vec<ProbeExamples>,
    left_out: LeftOut,
    unknown: UnknownText,
}

#[derive(Default, Serialize)]
struct LeftOut {
    too_long: usize,
    without_text: usize,
}

impl CorpusSplit {
    fn new(
        examples: &[Example],
        blueprint: &Blueprint,
        probes: &[(Box<dyn Probe>, Seed)],
        cache: &StateCache,
    ) -> Result<Self> {
        let (builder, settings) = (&blueprint.inputs, &blueprint.spec.input);
        let all = documents_of(examples);
        let bare = |&document: &&Arc<Document>| {
            Example::new(document.id().to_owned(), document.clone(), None, Vec::new())
        };
        let inputs = builder.prepare(&all.iter().map(bare).collect_vec())?;
        let (mut kept, mut left_out) = (Vec::new(), LeftOut::default());
        let mut unknown = UnknownText::default();
        for (index, (document, input)) in all.iter().zip(inputs.iter()).enumerate() {
            // A recipe without `tok` signals leaves room for their tokens, so that all recipes keep
            // the same documents.
            let nodes = document.reading_order().iter().map(|&id| document.node(id));
            let read = nodes.filter(|node| settings.type_of(node).is_some());
            let spare = if blueprint.spec.infusion.tok.is_empty() { read.count() } else { 0 };
            if !builder.fits_in_one_piece(&input, spare) {
                left_out.too_long += 1;
            } else if input.nodes.is_empty() {
                left_out.without_text += 1;
            } else {
                unknown = unknown + input.unknown;
                kept.push(index);
            }
        }
        let examples = |index: usize| {
            let (document, input) = (all[index].clone(), inputs.get(index));
            ProbeExamples::new(document, index, &input, settings, probes, cache.file_of(&input)?)
        };
        let documents = kept.into_par_iter().map(examples).collect::<Result<_>>()?;
        Ok(Self { inputs, documents, left_out, unknown })
    }
}

impl Corpus {
    /// `probes` come with the seeds that pick their examples.
    pub fn new(
        splits: &BTreeMap<Split, Vec<Example>>,
        blueprint: &Blueprint,
        probes: &[(Box<dyn Probe>, Seed)],
        cache: StateCache,
    ) -> Result<Self> {
        let parts = splits.iter().map(|(&split, examples)| {
            Ok((split, CorpusSplit::new(examples, blueprint, probes, &cache)?))
        });
        Ok(Self { splits: parts.collect::<Result<_>>()?, cache })
    }

    pub fn documents(&self, split: Split) -> impl Iterator<Item = &ProbeExamples> {
        self.splits.get(&split).into_iter().flat_map(|part| &part.documents)
    }

    pub(super) fn input(&self, split: Split, examples: &ProbeExamples) -> ModelInput {
        self.splits[&split].inputs.get(examples.index)
    }

    pub(super) fn examples(
        &self,
        probe: usize,
        split: Split,
    ) -> impl Iterator<Item = &ProbeExample> {
        self.documents(split).flat_map(move |examples| &examples.by_probe[probe])
    }

    /// The number of nodes in each example of the probe. Fails if it has no training example.
    pub fn nodes_per_example(&self, probe: usize, name: &str) -> Result<usize> {
        let first = self.examples(probe, Split::Train).next().ok_or_else(|| {
            bad_input!(
                "probe `{name}` finds no example in the training documents; remove it from `probes`"
            )
        })?;
        let nodes = first.rows.len();
        let mut all = Split::ALL.into_iter().flat_map(|split| self.examples(probe, split));
        ensure!(
            nodes > 0 && all.all(|example| example.rows.len() == nodes),
            "the candidates of probe `{name}` must all have the same number of nodes, at least one"
        );
        Ok(nodes)
    }

    /// The number of documents that are left out, by split and cause.
    pub fn left_out(&self) -> Value {
        self.splits.iter().map(|(split, part)| (split.to_string(), json!(part.left_out))).collect()
    }

    /// What the tokenizer cannot spell of each split's documents.
    pub fn unknown(&self) -> BTreeMap<Split, UnknownText> {
        self.splits.iter().map(|(&split, part)| (split, part.unknown)).collect()
    }

    /// A line per split, with its numbers of documents.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.splits.iter().map(|(split, CorpusSplit { documents, left_out, .. })| {
            format!(
                "{split}: {}; left out {} too long and {} without text",
                count(documents.len(), "document"),
                left_out.too_long,
                left_out.without_text
            )
        })
    }

    /// What [`Self::encode`] has to do, in words and in tokens.
    pub fn encoding_size(&self) -> (String, usize) {
        let lengths = self
            .splits
            .values()
            .flat_map(|part| &part.documents)
            .filter(|it| !it.states.exists())
            .map(|it| it.tokens)
            .collect_vec();
        let all = self.splits.values().map(|part| part.documents.len()).sum();
        let tokens = lengths.iter().sum();
        let words = format!(
            "encode: {} of {}, {}; the cache has the others",
            lengths.len(),
            count(all, "document"),
            count(tokens, "token")
        );
        (words, tokens)
    }

    /// The work of an epoch in which each of `probes` runs the encoder itself, in words and in
    /// tokens.
    pub fn epoch_size(&self, probes: usize) -> (String, usize) {
        let tokens =
            probes * self.documents(Split::Train).map(|examples| examples.tokens).sum::<usize>();
        let size = count(tokens, "token");
        (format!("probe: the `emb` tables train too, so an epoch encodes {size}"), tokens)
    }

    /// Fills the cache, whose lock the caller must hold, and returns a line for the log.
    pub fn encode(&self, model: &Model) -> Result<Value> {
        let all =
            self.splits.values().flat_map(|part| part.documents.iter().map(move |it| (it, part)));
        let all = all.collect_vec();
        let missing: Vec<_> =
            ranks::lead(|| Ok(all.iter().positions(|it| !it.0.states.exists()).collect()))?;
        let length = |place: usize| all[missing[place]].0.tokens;
        let own = ranks::share(0..missing.len(), length);
        let progress = Progress::counting("encode", 0, own.iter().copied().map(length).sum());
        let (started, mut done) = (Instant::now(), 0);
        for (examples, part) in own.into_iter().map(|place| all[missing[place]]) {
            interrupt::check()?;
            StateFile(&examples.states).write(model, &part.inputs.get(examples.index))?;
            done += examples.tokens;
            let speed = done as f64 / started.elapsed().as_secs_f64();
            progress.update(done as u64, &format!("{speed:.0} tokens/s"));
        }
        let (documents, tokens) = (missing.len(), ranks::gather(done)?.iter().sum::<usize>());
        let seconds = started.elapsed().as_secs_f64();
        Ok(
            json!({ "stage": "encode", "documents": documents, "tokens": tokens, "seconds": seconds }),
        )
    }
}
