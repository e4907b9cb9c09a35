//! The model that a task starts from: the checkpoint, after pre-training if the task has that.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::anyhow;
use indicatif::HumanCount;
use itertools::Itertools;
use serde_json::{Value, json};
use tch::Device;

use super::context::TaskContext;
use super::folder::RunFolder;
use super::identity::BaseModelIdentity;
use super::pretraining::Denoising;
use crate::data::dataset::Split;
use crate::model::{Blueprint, Model, ModelSpec, Purpose, is_task_parameter};
use crate::modules::backbone::WEIGHTS_FILE;
use crate::modules::head::Selection;
use crate::nn::{DOWN, UP, Weights, device, weights};
use crate::support::progress::note;
use crate::support::wording::{count, quoted};
use crate::support::{cache, files, interrupt, ranks};
use crate::train::{LOG_FILE, Objective, Schedule, Training};
use crate::{Registry, Result, Seed};

/// A CPU trains a base-size model on a few hundred tokens a second, so this many tokens take an
/// hour.
const LONG_ON_A_CPU: usize = 1_000_000;

pub(super) struct BaseModel<'a> {
    pub context: &'a TaskContext<'a>,
    pub registry: &'a Registry,
    pub device: Device,
    pub blueprint: Rc<Blueprint>,
    pub identity: BaseModelIdentity,
    denoising: OnceCell<Denoising<'a>>,
}

impl<'a> BaseModel<'a> {
    /// Downloads the weights.
    pub fn new(
        context: &'a TaskContext,
        blueprint: Rc<Blueprint>,
        device: Device,
        registry: &'a Registry,
    ) -> Result<Self> {
        // Following earlier runs may have narrowed the node types since the blueprint was opened.
        let input = context.node_types.input.clone();
        let blueprint = if json!(input) == json!(blueprint.spec.input) {
            blueprint
        } else {
            Blueprint::open(ModelSpec { input, ..blueprint.spec.clone() }, None, registry)?
        };
        let (task, input) = (&context.settings.shared, &context.node_types.in_identity);
        let identity = BaseModelIdentity::new(context.recipe, task, input, &blueprint)?;
        Ok(Self { context, registry, device, blueprint, identity, denoising: OnceCell::new() })
    }

    /// The same model for another `context` of its task.
    pub fn on<'b>(&'b self, context: &'b TaskContext<'b>) -> BaseModel<'b> {
        BaseModel {
            context,
            registry: self.registry,
            device: self.device,
            blueprint: self.blueprint.clone(),
            identity: self.identity.clone(),
            denoising: OnceCell::new(),
        }
    }

    /// The task's pre-training, if it has one. The first call tokenises the documents.
    pub fn denoising(&self) -> Result<Option<&Denoising<'a>>> {
        let context: &'a TaskContext = self.context;
        if let (Some(settings), None) = (&context.settings.shared.pretrain, self.denoising.get()) {
            let denoising = Denoising::new(context, settings, &self.blueprint)?;
            return Ok(Some(self.denoising.get_or_init(|| denoising)));
        }
        Ok(self.denoising.get())
    }

    /// What a run's manifest says of the backbone besides its identity.
    pub fn details(&self) -> Value {
        let blueprint = &self.blueprint;
        let mut details = json!({
            "device": device::describe(self.device),
            "checkpoint": { "name": blueprint.checkpoint.name(), "commit": blueprint.checkpoint.commit(), "conversion": blueprint.info.conversion },
            "infusion_parameters": blueprint.infusion_parameters(),
        });
        if let Some(rank) = ranks::own() {
            details["ranks"] = rank.count.into();
        }
        if self.selection_to_fit().is_some() {
            details["fits_threshold"] = true.into();
        }
        details
    }

    /// How the model selects evidence, if training ends by fitting its threshold.
    pub fn selection_to_fit(&self) -> Option<Selection> {
        let task = &self.context.settings.shared;
        let is_own = || self.registry.datasets.build(&task.data).is_ok_and(|it| !it.is_benchmark());
        let fits = task.train.as_ref()?.fit_threshold.unwrap_or_else(is_own);
        self.blueprint.spec.open_selection().filter(|_| fits)
    }

    /// The cache key of the backbone's weights, given the seed of its new tensors.
    pub fn key(&self) -> Result<String> {
        self.identity.stage_key(&self.context.data_identity, self.context.recipe, self.registry)
    }

    /// Prints what the run is about to do. `inputs` has a line for each split, and `task_stage` is
    /// the size of the stage after pre-training, in words and in tokens.
    pub fn announce(
        &self,
        seed: u64,
        inputs: impl Iterator<Item = String>,
        task_stage: Option<(String, usize)>,
    ) -> Result<()> {
        let (context, blueprint) = (self.context, &self.blueprint);
        let conversion = blueprint
            .info
            .conversion
            .as_ref()
            .map(|conversion| format!(" ({conversion})"))
            .unwrap_or_default();
        note(format!(
            "{}, seed {seed}: {}{conversion} on {}",
            context.name,
            blueprint.checkpoint.name(),
            device::describe(self.device)
        ));
        if let Some(rank) = ranks::own() {
            note(format!("  {} divide each batch", count(rank.count, "rank")));
        }
        let pretraining = self.denoising()?.map(|denoising| {
            denoising.settings.schedule.size(
                "pretrain",
                denoising.samples().count,
                denoising.mean_tokens(),
            )
        });
        let (stages, tokens): (Vec<_>, Vec<_>) = pretraining.into_iter().chain(task_stage).unzip();
        inputs.chain(stages).for_each(|line| note(format!("  {line}")));
        if !context.has_gold(Split::Dev) && !tokens.is_empty() {
            note("  without a dev split, the last step is kept");
        }
        let is_long = tokens.into_iter().fold(0, usize::saturating_add) > LONG_ON_A_CPU;
        if !self.device.is_cuda()
            && is_long
            && !blueprint.spec.is_frozen()
            && context.recipe.other_profiles.iter().any(|name| name == "quick")
        {
            note(
                "  hint: this is a long run for a CPU; `--profile quick` shows every stage in minutes",
            );
        }
        Ok(())
    }

    /// Pre-trains unless the cache has the result. Returns the model for `stage`, whose new tensors
    /// come from `seed`, and the log so far.
    pub fn start(&self, stage: &str, seed: Seed) -> Result<(Model, String)> {
        let pretrained = self.pretrained()?;
        let model = self.blueprint.build(Purpose::Task(seed), self.device, self.registry)?;
        let mut log = json!({ "stage": "load", "conversion": self.blueprint.info.conversion, "new_tensors": model.new_tensors() }).to_string() + "\n";
        if let Some(folder) = &pretrained {
            let damaged = |error| anyhow!("{error:#}; {}", cache::remedy(folder));
            log += &files::read_text(&folder.join(LOG_FILE)).map_err(damaged)?;
            let weights = Weights::open(&folder.join(WEIGHTS_FILE)).map_err(damaged)?;
            model.parameters().restore(&weights, |name| !is_task_parameter(name))?;
        }
        self.note_size(stage, &model, |name| pretrained.is_none() || is_task_parameter(name));
        Ok((model, log))
    }

    pub fn save(&self, model: &Model, folder: &RunFolder) -> Result<()> {
        model.save_trained(
            &folder.model(),
            self.context.recipe.to_json()?["tasks"][self.context.name].take(),
            &self.context.training_examples()?,
            self.registry,
        )
    }

    /// The cache folder of the task's pre-training, if it has one. Pre-trains if necessary.
    pub fn pretrained(&self) -> Result<Option<PathBuf>> {
        self.denoising()?.map(|denoising| self.pretrain(denoising)).transpose()
    }

    /// Returns the stage's folder in the cache, which holds its weights and log.
    fn pretrain(&self, denoising: &Denoising) -> Result<PathBuf> {
        let folder = cache::stage_folder("pretrain", &self.key()?)?;
        let (result, state) = (folder.join(WEIGHTS_FILE), folder.join("state"));
        let make = |record_hash: &dyn Fn() -> Result<()>| {
            let settings = denoising.settings;
            let (seed, sentinels) = (
                Seed(settings.seed).derive("pretrain"),
                denoising.sentinels(self.blueprint.inputs.max_tokens()),
            );
            let model = self.blueprint.build(
                Purpose::Pretraining { seed, sentinels },
                self.device,
                self.registry,
            )?;
            self.note_size("pretrain", &model, |_| true);
            let training = self.training("pretrain", &model, denoising, &settings.schedule, seed);
            let save = || {
                ranks::lead(|| weights::save(&result, &model.parameters().all(), None))?;
                record_hash()
            };
            training.run(&state, &folder.join(LOG_FILE), "", save)
        };
        if !cache::provide(&folder, &result, Some(&self.context.title()), make)? {
            note(format!("pretrain: reusing {}", folder.display()));
            // A kill may have come between writing the weights and deleting the state.
            ranks::lead(|| files::remove(&state))?;
        }
        interrupt::check()?;
        Ok(folder)
    }

    fn note_size(&self, stage: &str, model: &Model, is_untrained: impl Fn(&str) -> bool) {
        // An adapter's two matrices stand once for all layers.
        let short =
            |name| [DOWN, UP].into_iter().find(|part| str::ends_with(name, part)).unwrap_or(name);
        let new = model.new_tensors().iter().filter(|name| is_untrained(name));
        let new = new.map(|name| short(name)).unique().collect_vec();
        note(format!(
            "{stage}: {}, {} of them from infusion; new tensors: {}",
            count(model.parameters().count(), "parameter"),
            HumanCount(self.blueprint.infusion_parameters() as u64),
            if new.is_empty() { "none".to_owned() } else { quoted(new) },
        ));
    }

    pub fn training<'t>(
        &'t self,
        stage: &'t str,
        model: &'t Model,
        objective: &'t dyn Objective,
        schedule: &'t Schedule,
        seed: Seed,
    ) -> Training<'t> {
        let settings = &self.context.recipe.settings;
        Training {
            stage,
            model,
            objective,
            schedule,
            optimizer: &settings.optimizer,
            runtime: &settings.runtime,
            seed,
        }
    }
}
