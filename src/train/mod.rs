//! The training loop, for any objective.

mod log;
pub(crate) mod optimizer;
mod state;

use std::path::Path;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use log::LOG_FILE;

use crate::component::Override;
use crate::model::{Lesson, Model};
use crate::nn::Precision;
use crate::support::interrupt::{self, Interrupted};
use crate::support::progress::{self, Progress};
use crate::support::wording;
use crate::task::Metrics;
use crate::{Result, Seed};
use log::Log;
use optimizer::{AdamW, OptimizerSettings};
use state::{Best, Position, Store};

/// How long a stage trains.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Schedule {
    /// The number of optimizer steps.
    #[schemars(range(min = 1))]
    pub steps: usize,
    /// Examples per step. They pass one at a time, so memory does not grow with this.
    #[serde(default = "number::<8>")]
    #[schemars(range(min = 1))]
    pub batch: usize,
    /// Steps over which the learning rate rises from zero.
    #[serde(default)]
    pub warmup: usize,
    /// Steps between evaluations on dev, of which the best is kept. The last step has one too.
    #[serde(default = "number::<500>")]
    #[schemars(range(min = 1))]
    pub validate_every: usize,
    /// Keys of `[optimizer]` that differ in this stage.
    #[serde(default, skip_serializing_if = "Override::is_empty")]
    pub optimizer: Override<OptimizerSettings>,
}

impl Schedule {
    /// How much `stage` reads of so many lessons of this mean length: in words, and in tokens.
    pub fn size(&self, stage: &str, lessons: usize, mean_tokens: usize) -> (String, usize) {
        let examples = self.steps.saturating_mul(self.batch);
        let (epochs, tokens) =
            (examples as f64 / lessons as f64, examples.saturating_mul(mean_tokens));
        (
            format!(
                "{stage}: {self}, {epochs:.1} epochs, about {}",
                wording::count(tokens, "token")
            ),
            tokens,
        )
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "{} of {}",
            wording::count(self.steps, "step"),
            wording::count(self.batch, "example")
        )
    }
}

fn number<const N: usize>() -> usize {
    N
}

/// How the computation is done.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Runtime {
    /// The type of matrix products. Weights are always fp32.
    pub precision: Precision,
    /// Computes each layer again in the backward pass: the same result in far less memory.
    pub activation_checkpointing: bool,
    /// The most work, in minutes, that a killed run loses.
    #[schemars(range(min = 0))]
    pub save_minutes: f64,
}

impl Default for Runtime {
    fn default() -> Self {
        Self { precision: Precision::Fp32, activation_checkpointing: false, save_minutes: 10.0 }
    }
}

/// What a stage learns from, and how it is judged.
pub(crate) trait Objective {
    fn lessons(&self) -> usize;

    fn lesson(&self, index: usize, seed: Seed) -> Result<Lesson<'_>>;

    /// The dev metrics and their merit, higher being better; `None` without dev data.
    fn validate(&self, model: &Model) -> Result<Option<(Metrics, f64)>>;
}

/// One stage of training.
pub(crate) struct Training<'a> {
    pub stage: &'a str,
    pub model: &'a Model,
    pub objective: &'a dyn Objective,
    pub schedule: &'a Schedule,
    pub optimizer: &'a OptimizerSettings,
    pub runtime: &'a Runtime,
    pub seed: Seed,
}

impl Training<'_> {
    /// Trains, or goes on from the state in `state_folder`, and leaves the best weights in the
    /// model. A new `log` starts with `earlier_log`.
    pub fn run(&self, state_folder: &Path, log: &Path, earlier_log: &str) -> Result<()> {
        let store = Store::new(state_folder, self.model.parameters());
        let mut optimizer = AdamW::new(
            self.schedule.optimizer.apply(self.optimizer)?,
            self.model.parameters().trainable(),
        );
        let saved = store.load(&mut optimizer)?;
        let log = match &saved {
            Some(position) => {
                progress::note(format!("{}: continuing from step {}", self.stage, position.step));
                Log::reopen(log, position.log_bytes)?
            }
            None => Log::create(log, earlier_log)?,
        };
        let mut session = Session {
            training: self,
            store,
            optimizer,
            log,
            position: saved.unwrap_or_default(),
            saved_at: Instant::now(),
        };
        if let Err(error) = interrupt::deferred(|| session.train()) {
            if !error.is::<Interrupted>() {
                return Err(error);
            }
            // Weights change only at the end of a step, so they are those of `position`.
            session.save()?;
            return Err(anyhow!(
                "interrupted after {} step {}; the same command continues from there, unless it has `--force`",
                self.stage,
                session.position.step
            ));
        }
        match session.position.best {
            Some(best) if best.step < self.schedule.steps => {
                progress::note(format!(
                    "{}: keeping step {}, the best on dev",
                    self.stage, best.step
                ));
                session.store.restore_best(best)
            }
            _ => Ok(()),
        }
    }
}

struct Session<'a> {
    training: &'a Training<'a>,
    store: Store<'a>,
    optimizer: AdamW,
    log: Log,
    position: Position,
    saved_at: Instant,
}

impl Session<'_> {
    fn train(&mut self) -> Result<()> {
        let Training { stage, schedule, runtime, objective, seed, .. } = *self.training;
        let progress = Progress::counting(stage, self.position.step, schedule.steps);
        let mut order = Order {
            seed: seed.derive("order"),
            epoch: None,
            lessons: (0..objective.lessons()).collect(),
        };
        loop {
            let step = self.position.step;
            let is_due = step == schedule.steps || step % schedule.validate_every == 0;
            let is_new_best = is_due && self.position.validated_step < step && self.validate()?;
            if step == schedule.steps {
                return Ok(());
            }
            let is_time = self.saved_at.elapsed().as_secs_f64() >= 60.0 * runtime.save_minutes;
            if is_new_best || (is_time && step > 0) {
                self.save()?;
            }
            let detail = self.step(&mut order)?;
            progress.update(self.position.step as u64, &detail);
        }
    }

    /// Takes one optimizer step, and returns its figures in words.
    fn step(&mut self, order: &mut Order) -> Result<String> {
        let Training { stage, model, objective, schedule, runtime, seed, .. } = *self.training;
        let (done, started) = (self.position.step, Instant::now());
        let (mut losses, mut tokens) = (Vec::new(), 0);
        for number in done * schedule.batch..(done + 1) * schedule.batch {
            interrupt::check()?;
            let seed = seed.derive(number);
            let lesson = objective.lesson(order.lesson(number), seed.derive("lesson"))?;
            tokens += lesson.input.ids.len();
            let share = 1.0 / schedule.batch as f64;
            losses.extend(model.learn(
                &lesson,
                share,
                seed.derive("dropout"),
                runtime.activation_checkpointing,
            )?);
        }
        let loss: f64 = losses.iter().map(|loss| loss.double_value(&[])).sum();
        let norm = self.optimizer.gradient_norm();
        ensure!(
            loss.is_finite() && norm.is_finite(),
            "{stage} step {} has a loss of {loss} and a gradient norm of {norm}, so it stops; \
             the last saved state is kept. Lower `optimizer.lr`, or set `optimizer.clip`",
            done + 1
        );
        let lr = self.optimizer.step(done, schedule.warmup, norm);
        self.position.step += 1;
        let seconds = started.elapsed().as_secs_f64();
        self.log.append(json!({
            "stage": stage, "step": done + 1, "loss": loss, "lr": lr, "gradient_norm": norm, "tokens": tokens, "seconds": seconds,
        }))?;
        Ok(format!("loss {loss:.4}, {:.0} tokens/s", tokens as f64 / seconds))
    }

    /// Returns whether this step is the best so far; the later of equals is.
    fn validate(&mut self) -> Result<bool> {
        let Training { stage, model, objective, schedule, .. } = *self.training;
        let step = self.position.step;
        let Some((metrics, merit)) = objective.validate(model)? else { return Ok(false) };
        progress::note(format!("{stage} step {step}: dev {}", wording::metrics(&metrics)));
        self.log.append(json!({ "stage": stage, "step": step, "dev": metrics }))?;
        self.position.validated_step = step;
        let is_best = self.position.best.is_none_or(|best| merit >= best.merit);
        if is_best {
            let best = *self.position.best.insert(Best { step, merit });
            if step < schedule.steps {
                self.store.save_best(best)?;
            }
        }
        Ok(is_best)
    }

    fn save(&mut self) -> Result<()> {
        self.position.log_bytes = self.log.sync()?;
        self.store.save(&self.position, &self.optimizer)?;
        self.saved_at = Instant::now();
        Ok(())
    }
}

/// Lessons in a new shuffle each epoch. It depends on the seed alone, so it needs no saving.
struct Order {
    seed: Seed,
    epoch: Option<usize>,
    lessons: Vec<usize>,
}

impl Order {
    fn lesson(&mut self, number: usize) -> usize {
        let epoch = number / self.lessons.len();
        if self.epoch.replace(epoch) != Some(epoch) {
            self.lessons.sort_unstable();
            self.lessons.shuffle(&mut self.seed.derive(epoch).rng());
        }
        self.lessons[number % self.lessons.len()]
    }
}
