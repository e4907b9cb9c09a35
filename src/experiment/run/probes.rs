//! A probing run: encode what the cache lacks, train the probes, and report on each.

use std::path::PathBuf;
use std::time::Instant;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::base_model::BaseModel;
use super::context::Method;
use super::folder::{RunFolder, Scores};
use crate::data::dataset::Split;
use crate::data::input::UnknownText;
use crate::model::states::StateCache;
use crate::nn::weights;
use crate::probing::{Corpus, FitSettings, Fitting, ProbeReport, ProbedEncoder, TrainedProbe};
use crate::support::error::require;
use crate::support::progress::note;
use crate::support::wording::count;
use crate::support::{cache, files, ranks};
use crate::task::{ProbePrediction, Record};
use crate::train::has_state;
use crate::{Model, Result, Seed};

/// Initialises the infusion of a model that is not pre-trained, so that all seeds share its states.
const ENCODER_SEED: Seed = Seed(0);

pub(super) struct Probes<'a> {
    base: BaseModel<'a>,
    settings: FitSettings,
    corpus: Corpus,
}

/// `[documents][probes][examples]`
type Predictions = Vec<Vec<Vec<ProbePrediction>>>;

impl<'a> Probes<'a> {
    pub fn new(base: BaseModel<'a>) -> Result<Self> {
        let (context, blueprint) = (base.context, &base.blueprint);
        let settings = context.settings.shared.fit.clone().unwrap_or_default();
        let build = |choice| {
            let probe = base.registry.probes.build(choice)?;
            Ok((probe, Seed(settings.seed).derive(&choice.name)))
        };
        let probes: Vec<_> =
            context.settings.shared.probes.iter().map(build).collect::<Result<_>>()?;
        let cache = StateCache::new(&base.key()?)?;
        let corpus = Corpus::new(&context.data.splits, blueprint, &probes, cache)?;
        require!(
            corpus.documents(Split::Train).next().is_some(),
            "task `{}` has no training document with text and at most {} tokens; raise `encoder.max_tokens`{}",
            context.name,
            blueprint.inputs.max_tokens(),
            if blueprint.inputs.vocabulary().reads_pairs() {
                ", or set `input.scope` to \"section\" or \"node\""
            } else {
                ""
            }
        );
        for (index, choice) in context.settings.shared.probes.iter().enumerate() {
            corpus.nodes_per_example(index, &choice.name)?;
        }
        Ok(Self { base, settings, corpus })
    }

    /// Encodes without probing, and returns the states' folder.
    pub fn fill_cache(&self) -> Result<PathBuf> {
        self.encode(&self.base.start("encode", ENCODER_SEED)?.0)?;
        Ok(self.corpus.cache.folder.clone())
    }

    /// Fills the cache, and returns a line for the log.
    fn encode(&self, model: &Model) -> Result<Value> {
        let _lock =
            ranks::hold(|| cache::extend(&self.corpus.cache.folder, &self.base.context.title()))?;
        self.corpus.encode(model)
    }

    /// Saves the encoder, and fills the cache if the states are fixed. Also returns the log so far.
    fn prepare_encoder(&self, folder: &RunFolder) -> Result<(ProbedEncoder, String)> {
        let (model, mut log) = self.base.start("encode", ENCODER_SEED)?;
        if !self.settings.train_tables {
            log += &format!("{}\n", self.encode(&model)?);
        }
        if !ranks::exists(&folder.model())? {
            ranks::lead(|| self.base.save(&model, folder))?;
        }
        let encoder = if self.settings.train_tables {
            let runtime = &self.base.context.recipe.settings.runtime;
            ProbedEncoder::live(model, runtime.activation_checkpointing)
        } else {
            ProbedEncoder::Cached(self.base.device)
        };
        Ok((encoder, log))
    }

    /// Trains the probes, and appends a line per probe and epoch to `log`.
    fn fit(
        &self,
        encoder: &ProbedEncoder,
        seed: u64,
        folder: &RunFolder,
        log: &mut String,
    ) -> Result<Vec<TrainedProbe>> {
        let (context, started) = (self.base.context, Instant::now());
        let names = context.settings.shared.probes.iter().map(|choice| choice.name.as_str());
        if !has_state(&folder.state()) {
            // Any predictions so far are those of earlier probes.
            files::remove(&folder.prediction_logs())?;
        }
        let fitting = Fitting {
            encoder,
            corpus: &self.corpus,
            settings: &self.settings,
            optimizer: &context.recipe.settings.optimizer,
            save_minutes: context.recipe.settings.runtime.save_minutes,
            seed: Seed(seed),
            device: self.base.device,
        };
        let (probes, mut lines) = fitting.run(&names.collect_vec(), &folder.state())?;
        let seconds = started.elapsed().as_secs_f64();
        note(format!("probe: {} in {seconds:.1} s", count(probes.len(), "probe")));
        lines.push(json!({ "stage": "probe", "seconds": seconds }));
        log.extend(lines.iter().map(|line| format!("{line}\n")));
        Ok(probes)
    }

    fn predictions(
        &self,
        encoder: &ProbedEncoder,
        probes: &[TrainedProbe],
        split: Split,
        folder: &RunFolder,
    ) -> Result<Predictions> {
        let documents = self.corpus.documents(split).collect_vec();
        folder.prediction_log(split).complete(
            &format!("predict {split}"),
            documents.len(),
            |index| documents[index].tokens,
            |index| {
                TrainedProbe::predictions(probes, encoder, &self.corpus, split, documents[index])
            },
        )
    }

    fn records(
        &self,
        probes: &[TrainedProbe],
        split: Split,
        predictions: &Predictions,
    ) -> Vec<Record> {
        let ids = self.corpus.documents(split).map(|examples| examples.document.id());
        let record = |(id, predictions): (&str, &Vec<_>)| {
            let named = probes.iter().zip(predictions);
            Record {
                id: id.to_owned(),
                document: id.to_owned(),
                custom: named.map(|(probe, own)| (probe.name.clone(), json!(own))).collect(),
                ..Record::default()
            }
        };
        ids.zip(predictions).map(record).collect()
    }
}

impl Method for Probes<'_> {
    fn details(&self) -> Value {
        let mut details = self.base.details();
        details["left_out"] = self.corpus.left_out();
        details["inputs"] = json!(self.corpus.unknown());
        details
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        let size = if self.settings.train_tables {
            self.corpus.epoch_size(self.base.context.settings.shared.probes.len())
        } else {
            self.corpus.encoding_size()
        };
        self.base.announce(seed, self.corpus.describe(), Some(size))?;
        self.corpus.unknown().into_values().sum::<UnknownText>().warn(self.base.context.name);
        let (encoder, log) = self.prepare_encoder(folder)?;
        ranks::lead(|| self.fit_and_score(encoder, log, seed, folder))
    }
}

impl Probes<'_> {
    fn fit_and_score(
        &self,
        encoder: ProbedEncoder,
        mut log: String,
        seed: u64,
        folder: &RunFolder,
    ) -> Result<Scores> {
        let probes = self.fit(&encoder, seed, folder, &mut log)?;
        files::write_text(&folder.log(), &log)?;
        let tensors = probes.iter().flat_map(|probe| probe.parameters.all()).collect_vec();
        weights::save(&folder.probe_weights(), &tensors, None)?;

        let on_dev = self.predictions(&encoder, &probes, Split::Dev, folder)?;
        let on_test = self.predictions(&encoder, &probes, Split::Test, folder)?;
        let report = |(index, probe): (usize, &TrainedProbe)| {
            let own = on_test.iter().map(|predictions| &predictions[index][..]);
            let report = ProbeReport::new(probe, &self.corpus, own, Seed(seed).derive("bootstrap"));
            Ok((probe.name.clone(), report?))
        };
        let reports: IndexMap<_, _> =
            probes.iter().enumerate().map(report).collect::<Result<_>>()?;
        folder.write_probe_reports(reports)?;
        files::remove(&folder.state())?;
        self.base.context.evaluate(seed, folder, |split| {
            Ok(self.records(&probes, split, if split == Split::Test { &on_test } else { &on_dev }))
        })
    }
}
