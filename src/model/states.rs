//! A disk cache of each node's first and last token states, shared by all probes, epochs and seeds.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use tch::{Device, Tensor};

use crate::data::input::ModelInput;
use crate::nn::{Weights, weights};
use crate::support::{cache, hash};
use crate::{Model, Result};

const TENSOR: &str = "endpoints";

/// The cached states of one encoder. Each file is named by a hash of its input.
pub(crate) struct StateCache {
    pub folder: PathBuf,
}

impl StateCache {
    /// `encoder_key` is a hash of all that decides the encoder's weights and precision.
    pub fn new(encoder_key: &str) -> Result<Self> {
        Ok(Self { folder: cache::stage_folder("states", encoder_key)? })
    }

    pub(crate) fn file_of(&self, input: &ModelInput) -> Result<PathBuf> {
        let spans: Vec<_> = input.nodes.iter().map(|span| &span.tokens).collect();
        let key = hash::of_value(&(&input.ids, &input.signals, spans))?;
        Ok(self.folder.join(format!("{}.safetensors", hash::short(&key))))
    }
}

/// One document's entry in the cache.
pub(crate) struct StateFile<'a>(pub &'a Path);

impl StateFile<'_> {
    pub fn write(&self, model: &Model, input: &ModelInput) -> Result<()> {
        let states = [(TENSOR.to_owned(), model.node_endpoints(input))];
        weights::save_with_checksums(self.0, &states, None)
    }

    /// `[layers, nodes, 2 * hidden]`
    pub fn read(&self, device: Device) -> Result<Tensor> {
        let states = Weights::open(self.0).and_then(|file| file.get(TENSOR));
        Ok(states
            .map_err(|error| anyhow!("{error:#}; delete it to encode its document again"))?
            .to_device(device))
    }
}
