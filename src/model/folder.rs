//! Saving and opening a run's `model/` folder, which is self-contained.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::paths::{self, PathFinder};
use super::spec::FORMAT;
use super::training_examples::TrainingExamples;
use super::{Blueprint, GRAPH_PREFIX, Model, ModelSpec, Purpose, SELECTOR};
use crate::component::{Provided, is_default};
use crate::data::input::TOKENIZER_FILE;
use crate::modules::backbone::{CONFIG_FILE, CheckpointName, SPEC_FILE, WEIGHTS_FILE};
use crate::nn::weights;
use crate::support::error::require;
use crate::support::{files, hash, stored};
use crate::{DeviceChoice, Registry, Result};

#[derive(Serialize, Deserialize)]
struct SpecFile {
    format: u32,
    model: ModelSpec,
    /// The recipe's table for the task that the model was trained on.
    task: Value,
    /// The model's components that come from plugins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    plugins: Vec<Provided>,
    /// Whether a model with LoRA has other frozen weights than its checkpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    changes_checkpoint: bool,
    /// This field and the next are read back by `Origin`.
    weights_sha256: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    reads_added_tokens: bool,
}

pub(crate) fn is_model_folder(path: &Path) -> bool {
    path.join(SPEC_FILE).exists()
}

/// The examples on which docstruct trained the model or checkpoint in `folder`.
pub(crate) fn training_examples(folder: &Path) -> Result<TrainingExamples> {
    let unrecorded =
        if is_model_folder(folder) { TrainingExamples::unknown } else { TrainingExamples::none };
    Ok(TrainingExamples::read(folder)?.unwrap_or_else(unrecorded))
}

fn write_spec(folder: &Path, spec: &impl Serialize) -> Result<()> {
    files::write_json(&folder.join(SPEC_FILE), &paths::shortened(serde_json::to_value(spec)?))
}

fn auxiliary_folder(model: &Path, module: &str) -> PathBuf {
    if module == SELECTOR { model.join("selector") } else { model.join(GRAPH_PREFIX).join(module) }
}

/// A model folder's `docstruct.json`, with its paths restored.
pub(crate) struct SavedModel {
    pub folder: PathBuf,
    pub spec: ModelSpec,
    pub task: Value,
    pub(super) changes_checkpoint: bool,
}

impl SavedModel {
    pub fn read(folder: &Path, registry: &Registry) -> Result<Self> {
        let inner = folder.join("model");
        let hint = if is_model_folder(&inner) {
            format!("; did you mean {}?", inner.display())
        } else {
            String::new()
        };
        require!(
            is_model_folder(folder),
            "{}: not the `model` folder of a run, as it has no `{SPEC_FILE}`{hint}",
            folder.display()
        );
        let SpecFile { model: mut spec, mut task, plugins, changes_checkpoint, .. } =
            stored::read(&folder.join(SPEC_FILE), FORMAT, "get a whole copy of the folder")?;
        let missing = plugins.iter().filter(|component| !registry.has(component)).collect_vec();
        require!(
            missing.is_empty(),
            "{} needs {}; use a binary that has it",
            folder.display(),
            missing.iter().join(" and ")
        );
        let finder = PathFinder::new(folder);
        finder.restore_task(&mut task);
        for (module, choice) in &mut spec.graph {
            for (key, setting) in &mut choice.own {
                finder.restore_graph_setting(module, key, setting);
            }
        }
        let names =
            spec.auxiliaries(registry)?.into_keys().chain(spec.select.map(|_| SELECTOR.to_owned()));
        spec.auxiliary_folders =
            names.map(|name| (name.clone(), auxiliary_folder(folder, &name))).collect();
        Ok(Self { folder: folder.to_owned(), spec, task, changes_checkpoint })
    }

    pub fn blueprint(self, registry: &Registry) -> Result<Rc<Blueprint>> {
        let checkpoint =
            CheckpointName(std::path::absolute(self.folder)?.to_string_lossy().into_owned());
        Blueprint::open(self.spec, Some(&checkpoint), registry)
    }
}

impl Blueprint {
    pub fn of_folder(folder: &Path, registry: &Registry) -> Result<Rc<Self>> {
        SavedModel::read(folder, registry)?.blueprint(registry)
    }
}

impl Model {
    /// Opens the `model/` folder of a run.
    pub fn open(folder: &Path, device: DeviceChoice, registry: &Registry) -> Result<Self> {
        let (blueprint, device) = (Blueprint::of_folder(folder, registry)?, device.resolve()?);
        require!(
            blueprint.spec.select.is_none(),
            "{} has a selector, so open it as a `Predictor`",
            folder.display()
        );
        blueprint.build(Purpose::Saved, device, registry)
    }

    /// [`Self::save_trained`] for a model that has seen no examples.
    pub(crate) fn save(&self, folder: &Path, task: Value, registry: &Registry) -> Result<()> {
        self.save_trained(folder, task, &TrainingExamples::none(), registry)
    }

    /// Creates `folder` atomically.
    pub(crate) fn save_trained(
        &self,
        folder: &Path,
        task: Value,
        examples: &TrainingExamples,
        registry: &Registry,
    ) -> Result<()> {
        let (blueprint, spec) = (&self.blueprint, self.spec());
        let vocabulary = blueprint.inputs.vocabulary();
        let signals = spec.infusion.signals();
        let parsers =
            spec.graph.values().filter_map(|module| module.own.get("parser")?["type"].as_str());
        let plugins = itertools::chain!(
            [registry.encoders.plugin(&spec.encoder.name)],
            signals.map(|signal| registry.signals.plugin(&signal.name)),
            spec.graph.values().map(|module| registry.graph_modules.plugin(&module.name)),
            parsers.map(|parser| registry.discourse_parsers.plugin(parser)),
            spec.heads.values().map(|head| registry.heads.plugin(&head.head.name)),
            task["type"].as_str().map(|task| registry.tasks.plugin(task)),
        );
        let plugins = plugins.flatten().unique().collect();
        files::create_folder_atomically(folder, |folder| {
            weights::save(&folder.join(WEIGHTS_FILE), &self.parameters.all(), None)?;
            files::write_json(
                &folder.join(CONFIG_FILE),
                &blueprint.architecture.config(vocabulary.size())?,
            )?;
            for (name, auxiliary) in &spec.auxiliary_folders {
                let copy = auxiliary_folder(folder, name);
                files::copy_files(auxiliary, &copy)?;
                // An auxiliary model saved by an earlier release may still hold absolute paths.
                write_spec(&copy, &files::read_json::<Value>(&copy.join(SPEC_FILE))?)?;
            }
            files::write_text(&folder.join(TOKENIZER_FILE), vocabulary.source())?;
            for (name, text) in blueprint.architecture.files() {
                files::write_text(&folder.join(name), text)?;
            }
            examples.write(folder)?;
            write_spec(
                folder,
                &SpecFile {
                    format: FORMAT,
                    model: self.fitted_spec(),
                    task,
                    plugins,
                    changes_checkpoint: spec.lora.is_some() && blueprint.changes_checkpoint(),
                    weights_sha256: Some(hash::of_file(&folder.join(WEIGHTS_FILE))?),
                    reads_added_tokens: vocabulary.reads_added_tokens(),
                },
            )
        })
    }
}
