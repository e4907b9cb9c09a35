//! A pretrained model's files, in a folder or on the Hugging Face hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::config;
use super::hub::{self, OFFLINE_REMEDY, Repository};
use super::names::{TensorNames, is_among};
use super::peft::{ADAPTER_FILE, ADAPTER_WEIGHTS_FILE, PeftAdapter};
use crate::Result;
use crate::data::input::{SETTINGS_FILES, TokenizerFormat, TokenizerJson, TokenizerSettings};
use crate::nn::Weights;
use crate::support::error::{Blame, bad_input, require};
use crate::support::{files, hash, wording};

/// The schema `format` of a string that is a folder beside the recipe file, or else a hub name.
pub(crate) const CHECKPOINT_FORMAT: &str = "checkpoint";
pub(crate) const CONFIG_FILE: &str = "config.json";
pub(crate) const WEIGHTS_FILE: &str = "model.safetensors";
/// This file and the next are what docstruct adds to a checkpoint when it saves a model.
pub(crate) const SPEC_FILE: &str = "docstruct.json";
pub(crate) const TRAINING_EXAMPLES_FILE: &str = "training-examples.json";
/// In transformers' order of preference. An index lists shards.
const WEIGHTS_FILES: [&str; 4] = [
    WEIGHTS_FILE,
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];

/// A name on the Hugging Face hub, or a folder.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = CHECKPOINT_FORMAT))]
pub struct CheckpointName(pub String);

impl CheckpointName {
    /// Loading a recipe makes folders absolute, which tells them from hub names.
    pub(crate) fn folder(&self) -> Option<&Path> {
        Some(Path::new(&self.0)).filter(|path| path.is_absolute())
    }
}

impl fmt::Display for CheckpointName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// An opened checkpoint. Hub files are downloaded when first needed.
pub struct Checkpoint {
    name: CheckpointName,
    folder: PathBuf,
    repository: Option<Repository>,
    config: Value,
    /// Set if the folder holds a PEFT adapter. The checkpoint beside it is its base, unless the
    /// folder holds that too.
    adapter: Option<(PeftAdapter, Option<Box<Checkpoint>>)>,
    /// Set once the model family is known.
    pub(crate) tensor_names: TensorNames,
}

impl Checkpoint {
    /// `hint` is added to the error if the checkpoint cannot be downloaded.
    pub(crate) fn open(name: &CheckpointName, hint: Option<&str>) -> Result<Self> {
        let mut checkpoint = Self::locate(name, hint)?;
        let path = checkpoint.folder.join(ADAPTER_FILE);
        if path.exists() {
            let adapter = PeftAdapter::read(&path)?;
            let base = || -> Result<_> {
                let base = Self::locate(&CheckpointName(adapter.base()?), None)?;
                require!(
                    !base.folder.join(ADAPTER_FILE).exists(),
                    "{} is an adapter too",
                    base.name
                );
                Ok(Box::new(base))
            };
            let mut own = WEIGHTS_FILES.iter().map(|name| checkpoint.file(name));
            let own = own.find_map(Result::transpose).transpose()?;
            let base = own.is_none().then(base).transpose();
            let base =
                base.with_context(|| format!("the base of the adapter {}", path.display()))?;
            checkpoint.adapter = Some((adapter, base));
        }
        let whole = checkpoint.base().unwrap_or(&checkpoint);
        let config: Value = whole.intact(files::read_json(&whole.folder.join(CONFIG_FILE)))?;
        if let Some((_, Some(base))) = &mut checkpoint.adapter {
            base.config = config.clone();
        }
        Ok(Self { config, ..checkpoint })
    }

    fn locate(name: &CheckpointName, hint: Option<&str>) -> Result<Self> {
        let (folder, repository) = match name.folder() {
            Some(folder) => {
                require!(folder.is_dir(), "{name}: no such checkpoint folder");
                let model = folder.join("model");
                require!(
                    folder.join(CONFIG_FILE).exists() || !model.join(CONFIG_FILE).exists(),
                    "{name} has no `{CONFIG_FILE}`; did you mean {}?",
                    model.display()
                );
                (folder.to_owned(), None)
            }
            None => {
                let repository = Repository::new(&name.0, hint)?;
                (repository.snapshot(&[CONFIG_FILE, ADAPTER_FILE])?, Some(repository))
            }
        };
        let (config, adapter, tensor_names) = Default::default();
        let checkpoint =
            Self { name: name.clone(), folder, repository, config, adapter, tensor_names };
        // transformers applies an adapter even if a whole model lies beside it. A cache that has
        // the tokenizer has been asked for one before.
        if TokenizerFormat::in_folder(&checkpoint.folder).is_none() {
            checkpoint.file(ADAPTER_FILE)?;
        }
        Ok(checkpoint)
    }

    pub(crate) fn is_adapter(&self) -> bool {
        self.adapter.is_some()
    }

    fn base(&self) -> Option<&Self> {
        self.adapter.as_ref()?.1.as_deref()
    }

    /// The hub name or folder.
    pub fn name(&self) -> &CheckpointName {
        &self.name
    }

    /// The folder with the checkpoint's files, which for a hub name is in the hub's cache.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The commit that a hub name stands for.
    pub(crate) fn commit(&self) -> Option<&str> {
        self.repository.as_ref().and(self.folder.file_name()?.to_str())
    }

    /// The `model_type` in `config.json`. It is an error if that is not one of `accepted`.
    pub fn model_type(&self, accepted: &[&str]) -> Result<&str> {
        let found = self.config["model_type"].as_str().unwrap_or_default();
        require!(
            accepted.contains(&found),
            "{} holds a model of type `{found}` (`model_type` in `{CONFIG_FILE}`), but this `encoder.type` takes {}",
            self.name,
            wording::quoted(accepted)
        );
        Ok(found)
    }

    /// Deserialises `config.json`. An error names the file and the key at fault.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_config(self.settings(&[])?)
    }

    /// `config.json` as it is stored, with its nulls.
    pub(super) fn stored_config(&self) -> &Value {
        &self.config
    }

    /// The checkpoint, and then any base, which has the files that an adapter lacks.
    pub(super) fn with_base(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.base())
    }

    pub(super) fn optional_json<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let path = self.with_base().find_map(|it| it.file(name).transpose()).transpose()?;
        Ok(path.map(|path| self.intact(files::read_json(&path))).transpose()?.unwrap_or_default())
    }

    /// Fails if the recipe's `max_tokens` exceed the model's `positions`.
    pub(super) fn require_positions(&self, max_tokens: usize, positions: i64) -> Result<()> {
        require!(
            max_tokens as i64 <= positions,
            "`encoder.max_tokens` is {max_tokens}, but {} has {positions} positions; add `--set encoder.max_tokens={positions}`",
            self.name
        );
        Ok(())
    }

    /// The keys of `config.json` as transformers reads them; see [`config::normalized`].
    pub(super) fn settings(&self, aliases: &[(&str, &str)]) -> Result<Map<String, Value>> {
        config::normalized(&self.config, aliases).blame(self.folder.join(CONFIG_FILE).display())
    }

    /// Deserialises settings that came from `config.json`, and blames that file for any error.
    pub(super) fn parse_config<T: DeserializeOwned>(&self, config: impl Into<Value>) -> Result<T> {
        serde_path_to_error::deserialize(config.into())
            .blame(self.folder.join(CONFIG_FILE).display())
    }

    /// `rows` is the size of the model's token embeddings, and `pair_class` its
    /// [`pair_tokenizer`](super::Architecture::pair_tokenizer).
    pub(crate) fn tokenizer(&self, rows: usize, pair_class: Option<&str>) -> Result<TokenizerJson> {
        if TokenizerFormat::in_folder(&self.folder).is_none() && !self.download_tokenizer()? {
            match self.base() {
                Some(base) => return base.tokenizer(rows, pair_class),
                None => self.require_online("tokenizer")?,
            }
        }
        let settings = self.intact(TokenizerSettings::read(&self.folder, pair_class))?;
        let format = TokenizerFormat::supported(&self.folder, &settings)?;
        self.intact(TokenizerJson::read(&self.folder, format, &settings, rows))
    }

    /// Downloads the optional files before the vocabulary. A cache that has the vocabulary then has
    /// every optional file that exists, so the hub need not be asked again. Returns whether there is
    /// a vocabulary.
    fn download_tokenizer(&self) -> Result<bool> {
        for name in SETTINGS_FILES.into_iter().chain([SPEC_FILE]) {
            self.file(name)?;
        }
        if self.folder.join(SPEC_FILE).exists() {
            self.file(TRAINING_EXAMPLES_FILE)?;
        }
        for format in TokenizerFormat::ALL {
            format.files().iter().try_for_each(|name| self.file(name).map(drop))?;
            if TokenizerFormat::in_folder(&self.folder).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Opens the weights, downloading them if needed. A truncated file is an error.
    pub(crate) fn weights(&self) -> Result<Weights> {
        let whole = self.base().unwrap_or(self);
        let (main, files) = whole.weights_files()?;
        let mut weights = whole.intact(Weights::open_shards(&main, &files))?;
        if let Some((adapter, _)) = &self.adapter {
            adapter.apply(&self.adapter_weights()?, &mut weights)?;
        }
        Ok(weights)
    }

    fn adapter_weights(&self) -> Result<PathBuf> {
        let names = [ADAPTER_WEIGHTS_FILE, "adapter_model.bin"];
        let found = names.into_iter().find_map(|name| self.file(name).transpose()).transpose()?;
        found.ok_or_else(|| bad_input!("{} has no `{ADAPTER_WEIGHTS_FILE}`", self.name))
    }

    /// The SHA-256 of the weights file, or of the shards' hashes. Version 0.1.0 took all token
    /// embeddings to be equal, so a suffix keeps its results from being reused where they differ.
    pub(crate) fn weights_hash(&self) -> Result<String> {
        let is_untied = self.intact(self.has_untied_embeddings(&self.weights()?))?;
        let mut files = self.base().unwrap_or(self).weights_files()?.1;
        if self.is_adapter() {
            files.extend([self.folder.join(ADAPTER_FILE), self.adapter_weights()?]);
        }
        let hashes: Vec<_> = files.iter().map(|path| hash::of_file(path)).try_collect()?;
        let hash = match &hashes[..] {
            [only] => only.clone(),
            _ => hash::of_value(&hashes)?,
        };
        Ok(if is_untied { format!("{hash}+untied") } else { hash })
    }

    fn has_untied_embeddings(&self, weights: &Weights) -> Result<bool> {
        let mut names = weights.names();
        names.retain(|name| is_among(self.tensor_names.token_embeddings, name));
        for (one, next) in names.iter().tuple_windows() {
            if !weights.get(one)?.equal(&weights.get(next)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The weights file or the index of shards, and the files that hold the tensors.
    fn weights_files(&self) -> Result<(PathBuf, Vec<PathBuf>)> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        let names = match self.config["transformers_weights"].as_str() {
            Some(name) => vec![name],
            None => WEIGHTS_FILES.to_vec(),
        };
        // A file that is already here wins over a preferred one that would need a download.
        let names = names.iter().sorted_by_key(|name| !self.folder.join(name).exists());
        let Some(main) = names.clone().find_map(|name| self.file(name).transpose()).transpose()?
        else {
            self.require_online("weights")?;
            let names = wording::quoted(names);
            return Err(bad_input!("{} has no weights: none of {names}", self.name));
        };
        if !files::has_ending(&main, &[".index.json"]) {
            return Ok((main.clone(), vec![main]));
        }
        let index: Index = self.intact(files::read_json(&main))?;
        let shard = |name: String| match self.file(&name)? {
            Some(path) => Ok(path),
            None => {
                self.require_online(&format!("`{name}`"))?;
                self.intact(Err(bad_input!("{}: the shard `{name}` is missing", main.display())))
            }
        };
        let names: BTreeSet<_> = index.weight_map.into_values().collect();
        let shards = names.into_iter().map(shard).collect::<Result<_>>()?;
        Ok((main, shards))
    }

    /// Fails if offline mode may be the reason why `what` is missing.
    fn require_online(&self, what: &str) -> Result<()> {
        require!(
            self.repository.is_none() || !hub::is_offline(),
            "the hub's cache has no {what} of {}, and {OFFLINE_REMEDY}",
            self.name
        );
        Ok(())
    }

    /// Adds advice on replacing a damaged file to an error from reading one.
    pub(crate) fn intact<T>(&self, read: Result<T>) -> Result<T> {
        // A snapshot is `<repository>/snapshots/<commit>`, and has only links to the files.
        let cached = self.repository.as_ref().and(self.folder.ancestors().nth(2));
        read.map_err(|error| match cached {
            Some(folder) => {
                bad_input!("{error:#}; delete {} to download it again", folder.display())
            }
            None => bad_input!("{error:#}; get a whole copy of the folder"),
        })
    }

    /// A file of the checkpoint's own folder, if it has one of this name.
    pub(super) fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        require!(
            Path::new(name).components().all(is_inside),
            "{} names the file `{name}`, which is outside it",
            self.name
        );
        let path = self.folder.join(name);
        match &self.repository {
            _ if path.exists() => Ok(Some(path)),
            Some(repository) => repository.file(&self.folder, name),
            None => Ok(None),
        }
    }
}
