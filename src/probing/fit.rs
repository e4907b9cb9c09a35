//! Trains all probes side by side, so that each document's states are read once per epoch.

use anyhow::{Context, ensure};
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
use crate::component::{Override, is_default};
use crate::data::dataset::Split;
use crate::nn::{Loader, Parameters, Weights};
use crate::support::progress::Progress;
use crate::task::ProbePrediction;
use crate::train::optimizer::{AdamW, OptimizerSettings};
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
    steps: usize,
    best_loss: f64,
    best_weights: Vec<Tensor>,
}

impl Trainer {
    fn new(probe: TrainedProbe, settings: OptimizerSettings) -> Self {
        let optimizer = AdamW::new(settings, &probe.parameters);
        Self { probe, optimizer, steps: 0, best_loss: f64::INFINITY, best_weights: Vec::new() }
    }

    /// Keeps the weights of the best epoch on dev, or of the last if there is no dev split.
    fn keep_if_best(&mut self, epoch: usize, dev_loss: f64) {
        if dev_loss <= self.best_loss {
            (self.best_loss, self.probe.best_epoch) = (dev_loss, epoch);
            let tensors = self.probe.parameters.all();
            self.best_weights = tensors.iter().map(|(_, tensor)| tensor.detach().copy()).collect();
        }
    }

    fn into_best(self) -> TrainedProbe {
        for ((_, tensor), best) in self.probe.parameters.all().iter().zip(&self.best_weights) {
            tensor.detach().copy_(best);
        }
        self.probe
    }
}

/// A probe's labels in all splits, sorted, with numbers in numerical order.
fn labels_of(corpus: &Corpus, probe: usize) -> Vec<String> {
    let examples = Split::ALL.into_iter().flat_map(|split| corpus.examples(probe, split));
    let labels = examples.map(|example| &example.label).unique();
    labels.sorted_by_key(|label| (label.parse::<usize>().ok(), *label)).cloned().collect()
}

/// Returns the probes at their best epochs, and a log line per probe and epoch.
pub(crate) fn fit(
    names: &[&str],
    encoder: &ProbedEncoder,
    corpus: &Corpus,
    settings: &FitSettings,
    optimizer: &OptimizerSettings,
    seed: Seed,
    device: Device,
) -> Result<(Vec<TrainedProbe>, Vec<Value>)> {
    let [mut train, dev] =
        [Split::Train, Split::Dev].map(|split| corpus.documents(split).collect_vec());
    let first = train.first().context("no training documents")?;
    let states = encoder.read(corpus, Split::Train, first)?;
    let mut trainers = Vec::new();
    for (index, &name) in names.iter().enumerate() {
        let loader = Loader::new(Weights::default(), device, Some(seed));
        let tables = encoder.copy_tables(&loader.root().at(name))?;
        let shape = states.get(&tables).size();
        let inputs = corpus.nodes_per_example(index, name)? as i64 * shape[2];
        let classifier =
            Classifier::new(&loader.root().at(name), shape[0], inputs, labels_of(corpus, index))?;
        let (parameters, _) = loader.finish();
        let probe = TrainedProbe {
            name: name.to_owned(),
            index,
            classifier,
            tables,
            parameters,
            best_epoch: 0,
        };
        trainers.push(Trainer::new(probe, settings.optimizer.apply(optimizer)?));
    }

    let (progress, mut log) = (Progress::counting("probe", 0, settings.epochs), Vec::new());
    for epoch in 1..=settings.epochs {
        let mut active = trainers
            .iter_mut()
            .filter(|trainer| epoch - trainer.probe.best_epoch <= settings.patience)
            .collect_vec();
        if active.is_empty() {
            break;
        }
        train.shuffle(&mut seed.derive(epoch).rng());
        for batch in train.chunks(settings.batch(train.len())) {
            mean_losses(&active, encoder, corpus, Split::Train, batch)?;
            for trainer in active
                .iter_mut()
                .filter(|trainer| trainer.probe.examples_in(batch.iter().copied()) > 0)
            {
                trainer.optimizer.step(trainer.steps, 0, trainer.optimizer.gradient_norm());
                trainer.steps += 1;
            }
        }
        let dev_losses = tch::no_grad(|| mean_losses(&active, encoder, corpus, Split::Dev, &dev))?;
        for (trainer, loss) in active.into_iter().zip(dev_losses) {
            log.push(json!({ "stage": "probe", "probe": trainer.probe.name, "epoch": epoch, "dev": { "loss": loss } }));
            trainer.keep_if_best(epoch, loss);
        }
        progress.update(epoch as u64, "");
    }
    Ok((trainers.into_iter().map(Trainer::into_best).collect(), log))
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
