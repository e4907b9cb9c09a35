//! The training loop, for any objective.

pub(crate) mod collectives;
pub(crate) mod events;
mod log;
pub(crate) mod optimizer;
mod prediction_log;
mod samples;
mod settings;
mod state;
mod step;

use std::path::Path;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

pub(crate) use log::LOG_FILE;
pub(crate) use prediction_log::PredictionLog;
pub(crate) use samples::Samples;
pub(crate) use settings::{Runtime, Schedule};
pub(crate) use state::has_state;
pub(crate) use step::Step;

use crate::model::{Model, Sample};
use crate::support::interrupt::{self, Interrupted};
use crate::support::progress::{self, Progress};
use crate::support::ranks::{self, Lost};
use crate::support::{files, wording};
use crate::task::Metrics;
use crate::{Result, Seed};
use log::Log;
use optimizer::{AdamW, OptimizerSettings, Place};
use state::{Best, Position, Store};

/// The training samples of a stage, and its validation.
pub(crate) trait Objective {
    fn samples(&self) -> Samples<'_>;

    /// The dev metrics, and the score that picks the best checkpoint (higher is better), if dev
    /// exists.
    fn validate(
        &self,
        model: &Model,
        prediction_log: PredictionLog,
    ) -> Result<Option<(Metrics, f64)>>;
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
    /// Trains, or goes on from the state in `state_folder`, and has `keep` store the model with its
    /// best weights. The state is then deleted. A new `log` starts with `earlier_log`.
    pub fn run(
        &self,
        state_folder: &Path,
        log: &Path,
        earlier_log: &str,
        keep: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let store = Store::new(state_folder, self.model.parameters());
        let mut optimizer =
            AdamW::new(self.schedule.optimizer.apply(self.optimizer)?, self.model.parameters());
        let saved = store.load(&mut optimizer)?;
        let log = ranks::hold(|| match &saved {
            Some(position) => {
                progress::note(format!("{}: continuing from step {}", self.stage, position.step));
                Log::reopen(log, position.log_bytes)
            }
            None => Log::create(log, earlier_log),
        })?;
        let position = saved.unwrap_or_default();
        let samples = self.objective.samples().count;
        let mut running = Loop {
            training: self,
            steps: self.schedule.steps(samples),
            validate_every: self.schedule.validate_every(samples),
            store,
            optimizer,
            log,
            saved_progress: position.progress(),
            position,
            saved_at: Instant::now(),
        };
        interrupt::deferred(|| {
            running.train_or_save()?;
            running.restore_best()?;
            keep()?;
            ranks::lead(|| files::remove(state_folder))
        })
    }
}

struct Loop<'a> {
    training: &'a Training<'a>,
    steps: usize,
    validate_every: usize,
    store: Store<'a>,
    optimizer: AdamW,
    /// Only rank 0 has the log, and saves.
    log: Option<Log>,
    position: Position,
    saved_progress: [usize; 2],
    saved_at: Instant,
}

impl Loop<'_> {
    fn train_or_save(&mut self) -> Result<()> {
        match self.train() {
            Err(error) if error.is::<Interrupted>() => {
                ranks::leave(&error);
                // Weights change only at the end of a step, so they are those of `position`.
                self.save()?;
                Err(anyhow!(
                    "interrupted after {} step {}; the same command continues from there",
                    self.training.stage,
                    self.position.step
                ))
            }
            Err(error) if error.is::<Lost>() => self.save().and(Err(error)),
            outcome => outcome,
        }
    }

    fn train(&mut self) -> Result<()> {
        let Training { schedule, objective, seed, .. } = *self.training;
        let steps = self.position.step..self.steps;
        objective.samples().feed(steps, schedule.batch, seed, |batches| self.train_on(batches))
    }

    fn train_on(&mut self, batches: &Receiver<Vec<Sample>>) -> Result<()> {
        let Training { stage, schedule, .. } = *self.training;
        let progress = Progress::counting(stage, self.position.step, self.steps);
        loop {
            let step = self.position.step;
            let is_due = step == self.steps || step.is_multiple_of(self.validate_every);
            let is_new_best = is_due && self.position.validated_step < step && self.validate()?;
            if step == self.steps {
                return Ok(());
            }
            if let Some(patience) = schedule.patience.filter(|&it| self.position.stale >= it) {
                let validations = wording::count(patience, "evaluation");
                progress::note(format!(
                    "{stage}: stopping, as dev has not improved in {validations}"
                ));
                return Ok(());
            }
            if is_new_best || self.is_time_to_save() {
                self.save()?;
            }
            let detail = self.step(batches)?;
            progress.update(self.position.step as u64, &detail);
        }
    }

    /// Takes one optimizer step, and returns its figures in words.
    fn step(&mut self, batches: &Receiver<Vec<Sample>>) -> Result<String> {
        let Training { stage, model, schedule, runtime, seed, .. } = *self.training;
        let (done, started) = (self.position.step, Instant::now());
        let samples = batches.recv()?;
        let waited = started.elapsed().as_secs_f64();
        let tokens: usize = samples.iter().map(|sample| sample.input.ids.len()).sum();
        let pass = |first: usize| {
            let seed = seed.derive(done * schedule.batch + first).derive("dropout");
            model.training(seed, runtime.activation_checkpointing)
        };
        let place = Place { done, warmup: schedule.warmup, steps: self.steps };
        let Step { loss, gradient_norm: norm, lr } =
            Step::take(model, &mut self.optimizer, schedule, place, &samples, pass)?;
        ensure!(
            loss.is_finite() && norm.is_finite(),
            "{stage} step {} has a loss of {loss} and a gradient norm of {norm}, so it stops; \
             the last saved state is kept. Lower `optimizer.lr`, or set `optimizer.clip`",
            done + 1
        );
        self.position.step += 1;
        let seconds = started.elapsed().as_secs_f64();
        self.append(json!({
            "stage": stage, "step": done + 1, "loss": loss, "lr": lr, "gradient_norm": norm, "tokens": tokens, "seconds": seconds,
            "data_seconds": waited,
        }))?;
        Ok(format!("loss {loss:.4}, {:.0} tokens/s", tokens as f64 / seconds))
    }

    /// Validates on dev, and returns whether this step is the best so far. A tie goes to the later
    /// step.
    fn validate(&mut self) -> Result<bool> {
        let Training { stage, model, objective, .. } = *self.training;
        let step = self.position.step;
        let prediction_log = PredictionLog::new(self.store.prediction_log(step));
        // Logged predictions can be reused only if the weights that made them are saved too.
        let mut save_in_time = || if self.is_time_to_save() { self.save() } else { Ok(()) };
        let validation = objective.validate(model, prediction_log.after_each(&mut save_in_time))?;
        let Some((metrics, merit)) = validation else { return Ok(false) };
        ensure!(
            merit.is_finite(),
            "{stage} step {step} has dev {}, so it stops; the last saved state is kept. \
             Lower `optimizer.lr`, or set `optimizer.clip`",
            wording::metrics(&metrics)
        );
        progress::note(format!("{stage} step {step}: dev {}", wording::metrics(&metrics)));
        self.append(json!({ "stage": stage, "step": step, "dev": metrics }))?;
        self.position.validated_step = step;
        let improves = self.position.best.is_none_or(|best| merit > best.merit);
        self.position.stale = if improves { 0 } else { self.position.stale + 1 };
        let is_best = self.position.best.is_none_or(|best| merit >= best.merit);
        if is_best {
            let best = *self.position.best.insert(Best { step, merit });
            if step < self.steps && ranks::is_first() {
                self.store.save_best(best)?;
            }
        }
        Ok(is_best)
    }

    fn restore_best(&self) -> Result<()> {
        let stage = self.training.stage;
        let Some(best) = self.position.best.filter(|best| best.step < self.position.step) else {
            return Ok(());
        };
        progress::note(format!("{stage}: keeping step {}, the best on dev", best.step));
        self.store.restore_best(best)
    }

    fn append(&mut self, line: Value) -> Result<()> {
        self.log.as_mut().map_or(Ok(()), |log| log.append(line))
    }

    fn is_time_to_save(&self) -> bool {
        self.saved_at.elapsed().as_secs_f64() >= 60.0 * self.training.runtime.save_minutes
    }

    fn save(&mut self) -> Result<()> {
        let is_due = self.position.progress() != self.saved_progress;
        let Some(log) = self.log.as_ref().filter(|_| is_due) else { return Ok(()) };
        self.position.log_bytes = log.sync()?;
        self.store.save(&self.position, &self.optimizer)?;
        self.saved_progress = self.position.progress();
        self.saved_at = Instant::now();
        Ok(())
    }
}
