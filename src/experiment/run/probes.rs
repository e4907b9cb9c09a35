//! A probing run: encode what the cache lacks, fit the probes, and report on each.

use std::path::PathBuf;
use std::time::Instant;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::base_model::Foundation;
use super::context::Method;
use super::folder::{RunFolder, Scores};
use crate::data::dataset::Split;
use crate::data::input::UnknownText;
use crate::model::states::StateCache;
use crate::nn::weights;
use crate::probing::{self, Corpus, FitSettings, Fitted, ProbeReport, ProbedEncoder};
use crate::support::error::require;
use crate::support::progress::note;
use crate::support::wording::count;
use crate::support::{cache, files};
use crate::task::{Record, Verdict};
use crate::{Model, Result, Seed};

/// Draws the infusion of a model that is not pre-trained. All seeds then share its states.
const ENCODER_SEED: Seed = Seed(0);

pub(super) struct Probes<'a> {
    foundation: Foundation<'a>,
    settings: FitSettings,
    corpus: Corpus,
}

/// By document, then by probe.
type Verdicts = Vec<Vec<Vec<Verdict>>>;

impl<'a> Probes<'a> {
    pub fn new(foundation: Foundation<'a>) -> Result<Self> {
        let (job, blueprint) = (foundation.job, &foundation.blueprint);
        let settings = job.settings.shared.fit.clone().unwrap_or_default();
        let build = |choice| {
            let probe = foundation.registry.probes.build(choice)?;
            Ok((probe, Seed(settings.seed).derive(&choice.name)))
        };
        let probes: Vec<_> = job.settings.shared.probes.iter().map(build).collect::<Result<_>>()?;
        let cache = StateCache::new(&foundation.key()?)?;
        let corpus = Corpus::new(&job.data.splits, blueprint, &probes, cache)?;
        require!(
            corpus.sheets(Split::Train).next().is_some(),
            "task `{}` has no training document with text and at most {} tokens; raise `encoder.max_tokens`",
            job.name,
            blueprint.inputs.max_tokens()
        );
        for (index, choice) in job.settings.shared.probes.iter().enumerate() {
            corpus.nodes_per_example(index, &choice.name)?;
        }
        Ok(Self { foundation, settings, corpus })
    }

    /// All that decides the probes, apart from the data and the seed.
    pub fn identity(foundation: &Foundation) -> Result<Value> {
        let (mut identity, settings) = (foundation.identity()?, &foundation.job.settings.shared);
        let fit = settings.fit.clone().unwrap_or_default();
        identity["probes"] = json!(settings.probes);
        identity["fit"] = foundation.stage_identity(&fit, &fit.optimizer)?;
        Ok(identity)
    }

    /// Encodes without probing, and returns the states' folder.
    pub fn fill_cache(&self) -> Result<PathBuf> {
        self.encode(&self.foundation.start("encode", ENCODER_SEED)?.0)?;
        Ok(self.corpus.cache.folder.clone())
    }

    /// Fills the cache, and returns a line for the log.
    fn encode(&self, model: &Model) -> Result<Value> {
        let _lock = cache::extend(&self.corpus.cache.folder, &self.foundation.job.title())?;
        self.corpus.encode(model)
    }

    /// Saves the encoder, and fills the cache if the states are fixed. Also returns the log so far.
    fn prepare_encoder(&self, folder: &RunFolder) -> Result<(ProbedEncoder, String)> {
        let (model, mut log) = self.foundation.start("encode", ENCODER_SEED)?;
        if !self.settings.train_tables {
            log += &format!("{}\n", self.encode(&model)?);
        }
        if !folder.model().exists() {
            self.foundation.save(&model, folder)?;
        }
        let encoder = if self.settings.train_tables {
            let runtime = &self.foundation.job.recipe.settings.runtime;
            ProbedEncoder::live(model, runtime.activation_checkpointing)
        } else {
            ProbedEncoder::Cached(self.foundation.device)
        };
        Ok((encoder, log))
    }

    /// Adds its lines to the `log`.
    fn fit(&self, encoder: &ProbedEncoder, seed: u64, log: &mut String) -> Result<Vec<Fitted>> {
        let (job, started) = (self.foundation.job, Instant::now());
        let names = job.settings.shared.probes.iter().map(|choice| choice.name.as_str());
        let (probes, mut lines) = probing::fit(
            &names.collect_vec(),
            encoder,
            &self.corpus,
            &self.settings,
            &job.recipe.settings.optimizer,
            Seed(seed),
            self.foundation.device,
        )?;
        let seconds = started.elapsed().as_secs_f64();
        note(format!("probe: {} in {seconds:.1} s", count(probes.len(), "probe")));
        lines.push(json!({ "stage": "probe", "seconds": seconds }));
        log.extend(lines.iter().map(|line| format!("{line}\n")));
        Ok(probes)
    }

    fn verdicts(
        &self,
        encoder: &ProbedEncoder,
        probes: &[Fitted],
        split: Split,
    ) -> Result<Verdicts> {
        let corpus = &self.corpus;
        corpus
            .sheets(split)
            .map(|sheet| Fitted::verdicts(probes, encoder, corpus, split, sheet))
            .collect()
    }

    fn records(&self, probes: &[Fitted], split: Split, verdicts: &Verdicts) -> Vec<Record> {
        let documents = self.corpus.sheets(split).map(|sheet| sheet.document.id());
        let record = |(id, verdicts): (&str, &Vec<_>)| {
            let named = probes.iter().zip(verdicts);
            Record {
                id: id.to_owned(),
                document: id.to_owned(),
                custom: named.map(|(probe, own)| (probe.name.clone(), json!(own))).collect(),
                ..Record::default()
            }
        };
        documents.zip(verdicts).map(record).collect()
    }
}

impl Method for Probes<'_> {
    fn details(&self) -> Value {
        let mut details = self.foundation.details();
        details["left_out"] = self.corpus.left_out();
        details["inputs"] = json!(self.corpus.unknown());
        details
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        let size = if self.settings.train_tables {
            self.corpus.epoch_size(self.foundation.job.settings.shared.probes.len())
        } else {
            self.corpus.encoding_size()
        };
        self.foundation.announce(seed, self.corpus.describe(), Some(size))?;
        self.corpus.unknown().into_values().sum::<UnknownText>().warn(self.foundation.job.name);
        let (encoder, mut log) = self.prepare_encoder(folder)?;
        let probes = self.fit(&encoder, seed, &mut log)?;
        files::write_text(&folder.log(), &log)?;
        let tensors = probes.iter().flat_map(|probe| probe.parameters.all()).collect_vec();
        weights::save(&folder.probe_weights(), &tensors, None)?;

        let on_test = self.verdicts(&encoder, &probes, Split::Test)?;
        let report = |(index, probe): (usize, &Fitted)| {
            let own = on_test.iter().map(|verdicts| &verdicts[index][..]);
            let report = ProbeReport::new(probe, &self.corpus, own, Seed(seed).derive("bootstrap"));
            Ok((probe.name.clone(), report?))
        };
        let reports: IndexMap<_, _> =
            probes.iter().enumerate().map(report).collect::<Result<_>>()?;
        folder.write_probe_reports(reports)?;
        self.foundation.job.evaluate(seed, folder, |split| {
            Ok(match split {
                Split::Test => self.records(&probes, split, &on_test),
                _ => self.records(&probes, split, &self.verdicts(&encoder, &probes, split)?),
            })
        })
    }
}
