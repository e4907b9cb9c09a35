//! The stages that give a trained model: pre-training, kept in the cache, then fine-tuning.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use itertools::Itertools;
use serde_json::{Value, json};
use tch::Device;

use super::coverage::Coverage;
use super::finetuning::Finetuning;
use super::folder::{RunFolder, Scores};
use super::job::{IMPLEMENTATION, Job, Predictor, PredictorFacts};
use super::pretraining::Denoising;
use crate::backbone::WEIGHTS_FILE;
use crate::dataset::Split;
use crate::model::{Blueprint, HEADS_PREFIX, Model, Purpose};
use crate::nn::{Weights, device, weights};
use crate::support::progress::note;
use crate::support::wording::{count, quoted};
use crate::support::{cache, files, hash};
use crate::train::{LOG_FILE, Objective, Schedule, Training};
use crate::{Registry, Result, Seed};

/// A CPU trains a base-size model on a few hundred tokens a second, so this many take an hour.
const LONG_ON_A_CPU: usize = 1_000_000;

pub(super) struct Stages<'a> {
    job: &'a Job<'a>,
    registry: &'a Registry,
    device: Device,
    blueprint: Rc<Blueprint>,
    checkpoint_hash: String,
    denoising: Option<Denoising<'a>>,
    finetuning: Finetuning<'a>,
    coverage: BTreeMap<Split, Coverage>,
}

impl<'a> Stages<'a> {
    /// Tokenises the data and downloads the weights.
    pub fn new(
        job: &'a Job,
        blueprint: Rc<Blueprint>,
        device: Device,
        registry: &'a Registry,
    ) -> Result<Self> {
        let finetuning = Finetuning::new(job, &blueprint.inputs)?;
        let denoising = job
            .settings
            .shared
            .pretrain
            .as_ref()
            .map(|settings| Denoising::new(job, settings, &blueprint))
            .transpose()?;
        let coverage = finetuning
            .inputs
            .iter()
            .map(|(&split, inputs)| (split, Coverage::measure(job.examples(split), inputs)))
            .collect();
        let checkpoint_hash = hash::of_file(&blueprint.checkpoint.weights_file()?)?;
        Ok(Self {
            job,
            registry,
            device,
            blueprint,
            checkpoint_hash,
            denoising,
            finetuning,
            coverage,
        })
    }

    /// What decides the backbone's outputs. Contents stand in for paths, so files may move.
    fn backbone_identity(&self) -> Result<Value> {
        let (blueprint, spec) = (&self.blueprint, &self.blueprint.spec);
        let mut encoder = json!(spec.encoder);
        encoder["checkpoint"] = json!({
            "weights": self.checkpoint_hash,
            "config": hash::of_value(&blueprint.checkpoint.config::<Value>()?)?,
            "tokenizer": hash::of_bytes(blueprint.inputs.vocabulary().source()),
        });
        Ok(
            json!({ "encoder": encoder, "input": spec.input, "infusion": spec.infusion, "precision": spec.precision }),
        )
    }

    /// A stage's settings with the optimizer that it really uses.
    fn stage_identity(
        &self,
        settings: &impl serde::Serialize,
        schedule: &Schedule,
    ) -> Result<Value> {
        let mut identity = json!(settings);
        identity["optimizer"] =
            json!(schedule.optimizer.apply(&self.job.recipe.settings.optimizer)?);
        Ok(identity)
    }

    fn pretraining_folder(&self, denoising: &Denoising) -> Result<PathBuf> {
        let data = [Split::Train, Split::Dev].map(|split| self.job.data_hashes.get(&split));
        let stage = self.stage_identity(denoising.settings, &denoising.settings.schedule)?;
        let key = hash::of_value(&(IMPLEMENTATION, self.backbone_identity()?, stage, data))?;
        Ok(cache::root()?.join("stages").join(format!("pretrain-{}", hash::short(&key))))
    }

    /// Says what is about to be done, and how large it is.
    fn announce(&self, seed: u64) {
        let (job, blueprint) = (self.job, &self.blueprint);
        let conversion = blueprint
            .facts
            .conversion
            .as_ref()
            .map(|conversion| format!(" ({conversion})"))
            .unwrap_or_default();
        note(format!(
            "{}, seed {seed}: {}{conversion} on {}",
            job.name,
            blueprint.checkpoint.name(),
            device::describe(self.device)
        ));
        self.coverage.iter().for_each(|(split, coverage)| note(format!("  {split}: {coverage}")));

        let pretraining = self.denoising.as_ref().map(|denoising| {
            ("pretrain", &denoising.settings.schedule, denoising.lessons(), denoising.mean_tokens())
        });
        let training = job.settings.shared.train.as_ref().map(|schedule| {
            (
                "train",
                schedule,
                self.finetuning.lessons(),
                self.coverage[&Split::Train].mean_tokens(),
            )
        });
        let mut total: usize = 0;
        for (stage, schedule, lessons, mean_tokens) in pretraining.into_iter().chain(training) {
            let examples = schedule.steps.saturating_mul(schedule.batch);
            let tokens = examples.saturating_mul(mean_tokens);
            note(format!(
                "  {stage}: {schedule}, {:.1} epochs, about {}",
                examples as f64 / lessons as f64,
                count(tokens, "token")
            ));
            total = total.saturating_add(tokens);
        }
        if job.examples(Split::Dev).is_empty() && total > 0 {
            note("  without a dev split, the last step is kept");
        }
        if !self.device.is_cuda()
            && total > LONG_ON_A_CPU
            && job.recipe.other_profiles.iter().any(|name| name == "quick")
        {
            note(
                "  hint: this is a long run for a CPU; `--profile quick` shows every stage in minutes",
            );
        }
    }

    /// Returns the stage's folder, which holds its weights and log.
    fn pretrain(&self, denoising: &Denoising) -> Result<PathBuf> {
        let folder = self.pretraining_folder(denoising)?;
        let _lock = cache::lock(&folder)?;
        let (result, state) = (folder.join(WEIGHTS_FILE), folder.join("state"));
        if result.exists() {
            note(format!("pretrain: reusing {}", folder.display()));
        } else {
            let settings = denoising.settings;
            let seed = Seed(settings.seed).derive("pretrain");
            let model = self.build(Purpose::Pretraining {
                seed,
                sentinels: settings.noise.sentinels(self.blueprint.inputs.max_tokens()),
            })?;
            self.note_size("pretrain", &model, |_| true);
            self.training("pretrain", &model, denoising, &settings.schedule, seed).run(
                &state,
                &folder.join(LOG_FILE),
                "",
            )?;
            weights::save(&result, &model.parameters().all(), None)?;
        }
        files::remove(&state)?;
        Ok(folder)
    }

    fn finetune(&self, seed: Seed, folder: &RunFolder) -> Result<()> {
        let pretrained =
            self.denoising.as_ref().map(|denoising| self.pretrain(denoising)).transpose()?;
        let model = self.build(Purpose::Task(seed))?;
        let is_head = |name: &str| name.split('.').next() == Some(HEADS_PREFIX);
        let mut log = json!({ "stage": "load", "conversion": self.blueprint.facts.conversion, "new_tensors": model.new_tensors() }).to_string() + "\n";
        if let Some(stage) = &pretrained {
            let mut restore = || -> Result<()> {
                log += &files::read_text(&stage.join(LOG_FILE))?;
                model
                    .parameters()
                    .restore(&Weights::open(&stage.join(WEIGHTS_FILE))?, |name| !is_head(name))
            };
            restore().map_err(|error| {
                anyhow::anyhow!("{error:#}; delete {} to pre-train again", stage.display())
            })?;
        }
        self.note_size("train", &model, |name| pretrained.is_none() || is_head(name));
        match &self.job.settings.shared.train {
            Some(schedule) => self
                .training("train", &model, &self.finetuning, schedule, seed)
                .run(&folder.state(), &folder.log(), &log)?,
            None => files::write_text(&folder.log(), &log)?,
        }
        model.save(&folder.model(), self.job.recipe.to_json()?["tasks"][self.job.name].take())
    }

    fn build(&self, purpose: Purpose) -> Result<Model> {
        self.blueprint.build(purpose, self.device, self.registry)
    }

    fn note_size(&self, stage: &str, model: &Model, is_untrained: impl Fn(&str) -> bool) {
        let new = model.new_tensors().iter().filter(|name| is_untrained(name)).collect_vec();
        note(format!(
            "{stage}: {}, {} of them from infusion; new tensors: {}",
            count(model.parameters().count(), "parameter"),
            indicatif::HumanCount(self.blueprint.infusion_parameters() as u64),
            if new.is_empty() { "none".to_owned() } else { quoted(new) },
        ));
    }

    fn training<'t>(
        &'t self,
        stage: &'t str,
        model: &'t Model,
        objective: &'t dyn Objective,
        schedule: &'t Schedule,
        seed: Seed,
    ) -> Training<'t> {
        let settings = &self.job.recipe.settings;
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

impl Predictor for Stages<'_> {
    fn facts(&self) -> Result<PredictorFacts> {
        let (settings, blueprint) = (&self.job.settings.shared, &self.blueprint);
        let mut identity = self.backbone_identity()?;
        identity["heads"] = json!(settings.heads);
        identity["pretrain"] = json!(
            settings
                .pretrain
                .as_ref()
                .map(|stage| self.stage_identity(stage, &stage.schedule))
                .transpose()?
        );
        identity["train"] = json!(
            settings.train.as_ref().map(|stage| self.stage_identity(stage, stage)).transpose()?
        );
        let details = json!({
            "device": device::describe(self.device),
            "checkpoint": { "name": blueprint.checkpoint.name(), "conversion": blueprint.facts.conversion },
            "infusion_parameters": blueprint.infusion_parameters(),
            "inputs": self.coverage,
        });
        Ok(PredictorFacts { identity, details })
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        self.announce(seed);
        if !folder.model().exists() {
            self.finetune(Seed(seed), folder)?;
        }
        files::remove(&folder.state())?;
        // The scores are those of the saved model, as anyone else would open it.
        let model = Blueprint::of_folder(&folder.model(), self.registry)?.build(
            Purpose::Saved,
            self.device,
            self.registry,
        )?;
        self.job.evaluate(seed, folder, |split| self.finetuning.predict(&model, split))
    }
}
