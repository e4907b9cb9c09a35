//! A disk cache of a fixed encoder's outputs, which epochs, seeds, folds and recipes share.
//!
//! An input's file has the token states at its anchors, and the backbone's named states. If a head
//! or graph module reads every token, a second file has all rows. Files are named by a hash of
//! their input and spread over subfolders, so that processes lock only a small part of the cache.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use itertools::Itertools;
use tch::{Device, Tensor};

use super::{Model, Wanted, is_task_parameter};
use crate::Result;
use crate::data::input::{ModelInput, segment_rows};
use crate::modules::backbone::EncoderOutput;
use crate::modules::encoded::TOKENS;
use crate::modules::level::Level;
use crate::nn::{Weights, indices, upload, weights};
use crate::support::{cache, hash, lock};

/// The levels of a backbone's named states, each with the prefix of their names in a file.
const LEVELS: [(Level, &str); 2] = [(Level::Token, "token."), (Level::Segment, "segment.")];

pub(super) struct OutputCache {
    folder: PathBuf,
}

/// The files of one input.
pub(crate) struct CachedOutput<'a> {
    model: &'a Model,
    input: &'a ModelInput,
    /// The positions of the tokens that represent something, in order.
    anchors: Vec<usize>,
    anchors_file: PathBuf,
    /// The file that the model reads: `anchors_file`, or the one with every token.
    file: PathBuf,
}

impl Model {
    /// Makes the model keep its encoder's outputs in the cache and read them from there, which is
    /// right only while no weight of the encoder trains. `encoder_key` is a hash of the encoder's
    /// checkpoint, settings and precision. Returns the cache's entry, or `None` for a causal model
    /// that generates, whose states depend on what it writes.
    pub(crate) fn cache_outputs(&mut self, encoder_key: &str) -> Result<Option<PathBuf>> {
        if self.wanted_by_heads() != Wanted::FinalStates {
            return Ok(None);
        }
        // The loaded tensors may differ from the checkpoint's, by rows that were drawn or moved.
        let tensors = self.parameters.all().into_iter();
        let checksums = tensors.filter(|(name, _)| !is_task_parameter(name));
        let checksums: Vec<_> = checksums.map(|(_, tensor)| checksum(&tensor)).try_collect()?;
        // A GPU rounds differently, and a run on a CPU must repeat bit for bit.
        let arithmetic = (self.device.is_cuda(), self.precision());
        let key = (encoder_key, checksums, &self.blueprint.info.states, arithmetic);
        let folder = cache::stage_folder("states", &hash::of_value(&key)?)?;
        self.output_cache = Some(OutputCache { folder: folder.clone() });
        Ok(Some(folder))
    }

    /// The place of the encoder's output for `input` in the cache, if the model has a cache.
    pub(crate) fn cached_output<'a>(&'a self, input: &'a ModelInput) -> Option<CachedOutput<'a>> {
        let folder = &self.output_cache.as_ref()?.folder;
        let anchors = self.anchors(input);
        let hash = hash_of(input, &anchors);
        let stem = folder.join(&hash[..2]).join(&hash[2..32]);
        let anchors_file = stem.with_extension("safetensors");
        let file = match self.reads_every_token {
            true => stem.with_extension("tokens.safetensors"),
            false => anchors_file.clone(),
        };
        Some(CachedOutput { model: self, input, anchors, anchors_file, file })
    }

    /// The anchors of the nodes, sections, questions and segments.
    fn anchors(&self, input: &ModelInput) -> Vec<usize> {
        let anchor = self.blueprint.info.frame.anchor;
        let all = itertools::chain!(
            input.nodes.iter().map(|span| span.anchor),
            input.sections.iter().map(|section| section.anchor),
            input.question_anchors.iter().copied(),
            segment_rows(&input.segments)
                .map(|rows| anchor.within(rows.start as usize..rows.end as usize)),
        );
        all.sorted_unstable().dedup().collect()
    }
}

impl CachedOutput<'_> {
    pub fn exists(&self) -> bool {
        self.file.exists()
    }

    /// About how large the files are or will be.
    pub fn bytes(&self) -> usize {
        let all = if self.model.reads_every_token { self.input.ids.len() } else { 0 };
        (self.anchors.len() + all) * self.model.blueprint.info.hidden as usize * size_of::<f32>()
    }

    /// Encodes the input unless the cache has it, and returns whether this call did. If another
    /// process is writing to the same subfolder, the call waits, or without `waits` does nothing.
    pub fn provide(&self, waits: bool) -> Result<bool> {
        if self.exists() {
            return Ok(false);
        }
        let folder = self.file.parent().context("not a file name")?;
        let lock = if waits { Some(lock::exclusive(folder)?) } else { lock::if_free(folder)? };
        if lock.is_none() || self.exists() {
            return Ok(false);
        }
        let output = self.model.infer(self.input, Wanted::FinalStates);
        let anchors = indices(self.anchors.iter().copied(), self.model.device);
        write(&self.anchors_file, output.tokens.index_select(0, &anchors), &output)?;
        if self.model.reads_every_token {
            write(&self.file, output.tokens.shallow_clone(), &output)?;
        }
        Ok(true)
    }

    /// The encoder's output, which is computed first if the cache lacks it.
    pub(super) fn get(self) -> Result<EncoderOutput> {
        self.provide(true)?;
        let mut output = read(&self.file, self.model.device)
            .map_err(|error| anyhow!("{error:#}; delete it to encode its input again"))?;
        output.kept_tokens = (!self.model.reads_every_token).then_some(self.anchors);
        Ok(output)
    }
}

fn write(path: &Path, tokens: Tensor, output: &EncoderOutput) -> Result<()> {
    let mut tensors = vec![(TOKENS.to_owned(), tokens)];
    for (name, (level, state)) in &output.states {
        let (_, prefix) = LEVELS.iter().find(|(known, _)| known == level).with_context(|| {
            format!("the backbone's state `{name}` must have a row per token or per segment")
        })?;
        tensors.push((format!("{prefix}{name}"), state.shallow_clone()));
    }
    weights::save_with_checksums(path, &tensors, None)
}

fn read(path: &Path, device: Device) -> Result<EncoderOutput> {
    let file = Weights::open(path)?;
    let mut output = EncoderOutput::new(upload(&file.get(TOKENS)?, device));
    for (stored, (level, prefix)) in itertools::iproduct!(file.names(), LEVELS) {
        if let Some(name) = stored.strip_prefix(prefix) {
            output.states.insert(name.to_owned(), (level, upload(&file.get(&stored)?, device)));
        }
    }
    Ok(output)
}

/// Hashes all that the backbone reads of `input`, and which rows are kept. Every training step
/// does this, so the numbers are hashed as bytes and not as JSON.
fn hash_of(input: &ModelInput, anchors: &[usize]) -> String {
    let segments = input.segments.iter().flat_map(|it| [it.tokens as u32, it.globals as u32]);
    let (segments, anchors) = (segments.collect(), anchors.iter().map(|&it| it as u32).collect());
    let mut bytes = Vec::new();
    for part in
        [&input.ids, &input.token_types, &segments, &anchors].into_iter().chain(&input.signals)
    {
        bytes.extend(part.len().to_le_bytes());
        bytes.extend(part.iter().flat_map(|number| number.to_le_bytes()));
    }
    hash::of_bytes(bytes)
}

fn checksum(tensor: &Tensor) -> Result<u32> {
    let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
    tensor.detach().to_device(Device::Cpu).f_copy_data_u8(&mut bytes, tensor.numel())?;
    Ok(crc32c::crc32c(&bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::input::Segment;

    #[test]
    fn all_that_the_backbone_reads_changes_an_inputs_hash() {
        let plain = ModelInput {
            ids: vec![5, 6, 7],
            segments: vec![Segment { tokens: 3, globals: 1 }],
            ..ModelInput::default()
        };
        let changes: [fn(&mut ModelInput); 6] = [
            |_| (),
            |input| input.ids[2] = 8,
            |input| input.token_types = vec![0, 1, 1],
            |input| input.signals = vec![vec![0, 1, 1]],
            |input| input.segments[0].globals = 2,
            |input| input.segments = [1, 2].map(|tokens| Segment { tokens, globals: 1 }).into(),
        ];
        let hashes = changes.map(|change| {
            let mut input = plain.clone();
            change(&mut input);
            hash_of(&input, &[0])
        });
        assert!(hashes.iter().chain([&hash_of(&plain, &[1])]).all_unique());
    }
}
