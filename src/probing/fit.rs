//! Trains all probes side by side, so that each document's states are read once per epoch.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tch::{Device, Tensor};

use super::classifier::Classifier;
use super::corpus::Corpus;
use super::encoder::ProbedEncoder;
use super::examples::ProbeExamples;
use super::state::{Position, Store};
use crate::component::{Override, is_default};
use crate::data::dataset::Split;
use crate::nn::{Loader, Parameters, Weights};
use crate::support::interrupt::{self, Interrupted};
use crate::support::progress::{Progress, note};
use crate::support::wording::count;
use crate::task::ProbePrediction;
use crate::train::optimizer::{AdamW, OptimizerSettings, Place};
use crate::{Result, Seed};

/// The documents per step in the structure paper.
const PAPER_BATCH: usize = 64;
/// About what that batch gives on the paper's 1,499 training documents.
const PAPER_STEPS_PER_EPOCH: usize = 23;

/// How probes are trained.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct FitSettings {
    /// The most passes over the training documents.
    #[schemars(range(min = 1))]
    epochs: usize,
    /// A probe stops after this many epochs without a lower dev loss, and keeps its best.
    #[schemars(range(min = 1))]
    patience: usize,
    /// Documents per step. By default 64, or fewer where that keeps about 23 steps in an epoch.
    #[schemars(range(min = 1))]
    batch: Option<usize>,
    /// The seed that samples the examples, so that they are the same for every seed of the run.
    pub seed: u64,
    /// Each probe also trains its own copy of the `emb` tables, as in the code of the structure
    /// paper. Every step then runs the encoder forwards and backwards.
    #[serde(skip_serializing_if = "is_default")]
    pub train_tables: bool,
    /// Keys of `[optimizer]` that differ for probes.
    #[serde(skip_serializing_if = "Override::is_empty")]
    pub optimizer: Override<OptimizerSettings>,
}

impl Default for FitSettings {
    fn default() -> Self {
        Self {
            epochs: 20,
            patience: 10,
            batch: None,
            seed: 0,
            train_tables: false,
            optimizer: Override::default(),
        }
    }
}

impl FitSettings {
    fn batch(&self, documents: usize) -> usize {
        self.batch.unwrap_or(documents.div_ceil(PAPER_STEPS_PER_EPOCH).clamp(1, PAPER_BATCH))
    }
}

/// A probe with its weights.
pub(crate) struct TrainedProbe {
    pub name: String,
    /// The probe's index in [`ProbeExamples::by_probe`].
    pub(super) index: usize,
    pub(super) classifier: Classifier,
    /// The probe's copies of the `emb` tables, if it trains them.
    tables: Vec<Tensor>,
    pub parameters: Parameters,
    pub(super) best_epoch: usize,
}

impl TrainedProbe {
    /// The predictions of `probes` for one document of `split`, as `[probes][examples]`.
    pub fn predictions(
        probes: &[Self],
        encoder: &ProbedEncoder,
        corpus: &Corpus,
        split: Split,
        examples: &ProbeExamples,
    ) -> Result<Vec<Vec<ProbePrediction>>> {
        let states = encoder.read(corpus, split, examples)?;
        let of_probe = |probe: &Self| {
            let own = &examples.by_probe[probe.index];
            let predicted = probe.classifier.predict(&states.get(&probe.tables), own)?;
            let answered = own.iter().zip(predicted);
            let predictions = answered.map(|(example, predicted)| ProbePrediction {
                nodes: examples.ids_of(example),
                label: example.label.clone(),
                predicted,
            });
            Ok(predictions.collect())
        };
        probes.iter().map(of_probe).collect()
    }

    fn examples_in<'a>(&self, documents: impl IntoIterator<Item = &'a ProbeExamples>) -> usize {
        documents.into_iter().map(|examples| examples.by_probe[self.index].len()).sum()
    }
}

struct Trainer {
    probe: TrainedProbe,
    optimizer: AdamW,
    /// The weights of the best epoch on dev, or of the last if there is no dev split.
    best_weights: Vec<(String, Tensor)>,
}

impl Trainer {
    fn new(probe: TrainedProbe, settings: OptimizerSettings) -> Self {
        let optimizer = AdamW::new(settings, &probe.parameters);
        let copy =
            |(name, tensor): (String, Tensor)| (format!("best.{name}"), tensor.detach().copy());
        let best_weights = probe.parameters.all().into_iter().map(copy).collect();
        Self { probe, optimizer, best_weights }
    }

    /// The tensors of the training state. They share their memory with the trainer's.
    fn state(&self) -> impl Iterator<Item = (String, Tensor)> {
        let best = self.best_weights.iter().map(|(name, it)| (name.clone(), it.shallow_clone()));
        itertools::chain!(self.probe.parameters.all(), self.optimizer.moments(), best)
    }

    fn keep_as_best(&mut self) {
        for ((_, tensor), (_, best)) in
            self.probe.parameters.all().iter().zip(&mut self.best_weights)
        {
            best.copy_(&tensor.detach());
        }
    }

    fn into_best(self, best_epoch: usize) -> TrainedProbe {
        for ((_, tensor), (_, best)) in self.probe.parameters.all().iter().zip(&self.best_weights) {
            tensor.detach().copy_(best);
        }
        TrainedProbe { best_epoch, ..self.probe }
    }
}

/// A probe's labels in all splits, sorted, with numbers in numerical order.
fn labels_of(corpus: &Corpus, probe: usize) -> Vec<String> {
    let examples = Split::ALL.into_iter().flat_map(|split| corpus.examples(probe, split));
    let labels = examples.map(|example| &example.label).unique();
    labels.sorted_by_key(|label| (label.parse::<usize>().ok(), *label)).cloned().collect()
}

/// The training of a task's probes with one seed.
pub(crate) struct Fitting<'a> {
    pub encoder: &'a ProbedEncoder,
    pub corpus: &'a Corpus,
    pub settings: &'a FitSettings,
    pub optimizer: &'a OptimizerSettings,
    pub save_minutes: f64,
    pub seed: Seed,
    pub device: Device,
}

impl Fitting<'_> {
    /// Trains the probes `names`, or goes on from the state in `state_folder`, and leaves the final
    /// state there. Returns the probes at their best epochs, and a log line per probe and epoch.
    pub fn run(
        &self,
        names: &[&str],
        state_folder: &Path,
    ) -> Result<(Vec<TrainedProbe>, Vec<Value>)> {
        let mut trainers = self.trainers(names)?;
        let mut store =
            Store::new(state_folder, trainers.iter().flat_map(Trainer::state).collect());
        let mut position = store.load(names.len())?;
        let place = |it: &Position| {
            format!("{} and {}", count(it.epochs, "epoch"), count(it.batches, "step"))
        };
        if position.epochs + position.batches > 0 {
            note(format!("probe: continuing after {}", place(&position)));
        }
        interrupt::deferred(|| match self.train(&mut trainers, &mut position, &mut store) {
            Err(error) if error.is::<Interrupted>() => {
                // Weights change only at the end of a step, so they are those of `position`.
                store.save(&position)?;
                bail!(
                    "interrupted after fitting the probes for {}; the same command continues from there",
                    place(&position)
                )
            }
            outcome => outcome.and_then(|()| store.save(&position)),
        })?;
        let probes = trainers.into_iter().zip(&position.probes);
        Ok((probes.map(|(trainer, own)| trainer.into_best(own.best_epoch)).collect(), position.log))
    }

    fn trainers(&self, names: &[&str]) -> Result<Vec<Trainer>> {
        let Self { encoder, corpus, .. } = *self;
        let first = corpus.documents(Split::Train).next().context("no training documents")?;
        let states = encoder.read(corpus, Split::Train, first)?;
        let mut trainers = Vec::new();
        for (index, &name) in names.iter().enumerate() {
            let loader = Loader::new(Weights::default(), self.device, Some(self.seed));
            let tables = encoder.copy_tables(&loader.root().at(name))?;
            let shape = states.get(&tables).size();
            let inputs = corpus.nodes_per_example(index, name)? as i64 * shape[2];
            let classifier = Classifier::new(
                &loader.root().at(name),
                shape[0],
                inputs,
                labels_of(corpus, index),
            )?;
            let (parameters, _) = loader.finish();
            let probe = TrainedProbe {
                name: name.to_owned(),
                index,
                classifier,
                tables,
                parameters,
                best_epoch: 0,
            };
            trainers.push(Trainer::new(probe, self.settings.optimizer.apply(self.optimizer)?));
        }
        Ok(trainers)
    }

    fn train(
        &self,
        trainers: &mut [Trainer],
        position: &mut Position,
        store: &mut Store,
    ) -> Result<()> {
        let Self { encoder, corpus, settings, .. } = *self;
        let [mut train, dev] =
            [Split::Train, Split::Dev].map(|split| corpus.documents(split).collect_vec());
        let progress = Progress::counting("probe", position.epochs, settings.epochs);
        let batches = train.len().div_ceil(settings.batch(train.len()).max(1));
        let most_steps = settings.epochs.saturating_mul(batches);
        for epoch in 1..=settings.epochs {
            // Each epoch shuffles the order of the one before, so finished epochs shuffle too.
            train.shuffle(&mut self.seed.derive(epoch).rng());
            if epoch <= position.epochs {
                continue;
            }
            let is_patient =
                |index: usize| epoch - position.probes[index].best_epoch <= settings.patience;
            let mut active =
                trainers.iter_mut().filter(|it| is_patient(it.probe.index)).collect_vec();
            if active.is_empty() {
                break;
            }
            for batch in train.chunks(settings.batch(train.len())).skip(position.batches) {
                mean_losses(&active, encoder, corpus, Split::Train, batch)?;
                for trainer in active
                    .iter_mut()
                    .filter(|trainer| trainer.probe.examples_in(batch.iter().copied()) > 0)
                {
                    let steps = &mut position.probes[trainer.probe.index].steps;
                    let place = Place { done: *steps, warmup: 0, steps: most_steps };
                    trainer.optimizer.step(place, trainer.optimizer.gradient_norm());
                    *steps += 1;
                }
                position.batches += 1;
                store.save_after(self.save_minutes, position)?;
            }
            let dev_losses =
                tch::no_grad(|| mean_losses(&active, encoder, corpus, Split::Dev, &dev))?;
            for (trainer, loss) in active.into_iter().zip(dev_losses) {
                position.log.push(json!({ "stage": "probe", "probe": trainer.probe.name, "epoch": epoch, "dev": { "loss": loss } }));
                let own = &mut position.probes[trainer.probe.index];
                if own.best_loss.is_none_or(|best| loss <= best) {
                    (own.best_loss, own.best_epoch) = (Some(loss), epoch);
                    trainer.keep_as_best();
                }
            }
            (position.epochs, position.batches) = (epoch, 0);
            store.save_after(self.save_minutes, position)?;
            progress.update(epoch as u64, "");
        }
        Ok(())
    }
}

/// Each probe's mean loss over its examples in `documents`, with one document in memory at a time.
/// On the training split, the gradients are accumulated too.
fn mean_losses(
    trainers: &[&mut Trainer],
    encoder: &ProbedEncoder,
    corpus: &Corpus,
    split: Split,
    documents: &[&ProbeExamples],
) -> Result<Vec<f64>> {
    let totals = trainers
        .iter()
        .map(|trainer| trainer.probe.examples_in(documents.iter().copied()))
        .collect_vec();
    let mut means = vec![0.0; trainers.len()];
    for examples in documents {
        interrupt::check()?;
        let states = encoder.read(corpus, split, examples)?;
        for (trainer, &total, mean) in itertools::izip!(trainers, &totals, &mut means) {
            let examples = &examples.by_probe[trainer.probe.index];
            if !examples.is_empty() {
                let TrainedProbe { classifier, tables, .. } = &trainer.probe;
                let loss = |states: &Tensor| classifier.loss_sum(states, examples) / total as f64;
                let share = match split {
                    Split::Train => states.backward(tables, loss),
                    _ => loss(&states.get(tables)),
                };
                *mean += share.double_value(&[]);
                ensure!(
                    mean.is_finite(),
                    "probe `{}` has a loss of {mean}; lower `fit.optimizer.lr`",
                    trainer.probe.name
                );
            }
        }
    }
    Ok(means)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_step_is_the_papers_on_its_corpus_and_smaller_on_a_small_one() {
        assert_eq!(
            [1499, 90, 6].map(|documents| FitSettings::default().batch(documents)),
            [64, 4, 1]
        );
    }
}
