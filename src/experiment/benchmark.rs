//! Our side of `benches/speed/compare.py`: times one piece of work, and leaves its inputs and
//! outputs for the peers to repeat and to agree with.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, anyhow};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use tch::{Cuda, Device, Tensor};

use crate::data::input::ModelInput;
use crate::document::Document;
use crate::model::{Blueprint, Model, Purpose, Sample, is_task_parameter};
use crate::modules::backbone::Prompt;
use crate::modules::backbone::SearchSettings;
use crate::modules::backbone::generation::Search;
use crate::nn::{DOWN, Init, weights};
use crate::task::prediction::Target;
use crate::train::optimizer::{AdamW, Place};
use crate::train::{Schedule, Step};
use crate::{DeviceChoice, Overrides, Recipe, Registry, Result, Seed};

/// Every nth candidate node is marked as evidence.
const EVIDENCE_EVERY: usize = 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    recipe: PathBuf,
    sets: Vec<String>,
    task: String,
    device: String,
    work: Work,
    examples: Vec<Example>,
    /// Timed runs, after one that warms up and gives the outputs.
    repeats: usize,
    /// The file for the tensors that the peers need.
    tensors: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Work {
    Encode,
    /// The checkpoint's score for each node of all examples.
    Rank,
    /// Encodes the first example, and generates from it.
    Read(SearchSettings),
    /// A step over all examples.
    Train,
    /// Beam search over `states` random encoder states.
    Generate {
        states: i64,
        search: SearchSettings,
    },
}

#[derive(Deserialize)]
struct Example {
    document: PathBuf,
    question: String,
    answer: String,
}

/// What a piece of work gives: figures, and tensors by name.
type Outcome = (Value, Vec<(String, Tensor)>);

impl Case {
    pub fn measure(&self, registry: &Registry) -> Result<Value> {
        let device =
            self.device.parse::<DeviceChoice>().map_err(|error| anyhow!(error))?.resolve()?;
        let overrides = Overrides { sets: self.sets.clone(), ..Overrides::default() };
        let recipe = Recipe::load(&self.recipe, &overrides, registry)?;
        let blueprint =
            Blueprint::open(recipe.model_spec(Some(&self.task), registry)?, None, registry)?;
        let model = blueprint.build(Purpose::Task(Seed(0)), device, registry)?;

        let started = Instant::now();
        let read = |example: &Example| registry.formats.read(&example.document);
        let documents: Vec<_> = self.examples.iter().map(read).try_collect()?;
        let prepared = documents.iter().zip(&self.examples);
        let (samples, inputs): (Vec<_>, Vec<_>) = prepared
            .map(|(document, example)| example.sample(document, &blueprint))
            .process_results(|pairs| pairs.unzip())?;
        let preparation = started.elapsed().as_secs_f64();

        let first = &samples.first().context("no example")?.input;
        let (mut figures, tensors) = match self.work {
            Work::Encode => self.encode(&model, first, device)?,
            Work::Rank => self.rank(&model, &samples, device)?,
            Work::Read(search) => {
                let read = |_| model.generate(first, search.search());
                (json!({ "ids": read(0)?, "seconds": self.time(device, read)? }), Vec::new())
            }
            Work::Generate { states, search } => {
                let states = Init::Normal(1.0).draw(&[states, blueprint.info.hidden], Seed(0));
                self.generate(&model, states.to_device(device), search.search())?
            }
            Work::Train => self.train(&model, &recipe, &samples, device)?,
        };
        weights::save(&self.tensors, &tensors, None)?;
        figures["inputs"] = inputs.into();
        figures["preparation_seconds"] = preparation.into();
        Ok(figures)
    }

    fn encode(&self, model: &Model, input: &ModelInput, device: Device) -> Result<Outcome> {
        let hidden = model.encode(input).to_device(Device::Cpu);
        let seconds = self.time(device, |_| Ok(model.encode(input)))?;
        Ok((json!({ "seconds": seconds }), vec![("hidden".to_owned(), hidden)]))
    }

    fn rank(&self, model: &Model, samples: &[Sample], device: Device) -> Result<Outcome> {
        let rank = |_| {
            let scores = samples.iter().map(|sample| model.segment_scores(&sample.input));
            let scores: Vec<_> = scores.collect::<Option<_>>().context("the model has no score")?;
            Ok(Vec::<f32>::try_from(Tensor::cat(&scores, 0).view(-1))?)
        };
        Ok((json!({ "scores": rank(0)?, "seconds": self.time(device, rank)? }), Vec::new()))
    }

    fn generate(&self, model: &Model, states: Tensor, search: Search) -> Result<Outcome> {
        let prompt = Prompt::of_memory(states.shallow_clone());
        let ids = model.search(&prompt, search)?;
        let seconds = self.time(states.device(), |_| model.search(&prompt, search))?;
        Ok((json!({ "seconds": seconds, "ids": ids }), vec![("states".to_owned(), states)]))
    }

    fn train(
        &self,
        model: &Model,
        recipe: &Recipe,
        samples: &[Sample],
        device: Device,
    ) -> Result<Outcome> {
        let is_new = |name: &str| is_task_parameter(name) || name.ends_with(DOWN);
        let heads = model.parameters().all().into_iter().filter(|(name, _)| is_new(name));
        let heads = heads.map(|(name, tensor)| (name, tensor.detach().copy())).collect();
        let schedule: &Schedule =
            recipe.task(&self.task)?.shared.train.as_ref().context("the task does not train")?;
        let settings = schedule.optimizer.apply(&recipe.settings.optimizer)?;
        let mut optimizer = AdamW::new(settings, model.parameters());
        let pass = |seed| model.training(seed, recipe.settings.runtime.activation_checkpointing);
        let place = |done| Place { done, warmup: 0, steps: usize::MAX };
        let first = Step::take(model, &mut optimizer, schedule, place(0), samples, |_| {
            pass(Seed(0)).without_dropout()
        })?;
        let seconds = self.time(device, |done| {
            Step::take(model, &mut optimizer, schedule, place(done), samples, |first| {
                pass(Seed(done as u64).derive(first))
            })
        })?;
        Ok((
            json!({ "seconds": seconds, "loss": first.loss, "gradient_norm": first.gradient_norm }),
            heads,
        ))
    }

    /// The seconds of each run of `work`, which is told how many runs came before it.
    fn time<T>(
        &self,
        device: Device,
        mut work: impl FnMut(usize) -> Result<T>,
    ) -> Result<Vec<f64>> {
        let once = |done| {
            let started = Instant::now();
            work(done)?;
            if let Device::Cuda(index) = device {
                Cuda::synchronize(index as i64);
            }
            Ok(started.elapsed().as_secs_f64())
        };
        (1..=self.repeats).map(once).collect()
    }
}

impl Example {
    /// A training sample, and its ids and labels as JSON for the peers.
    fn sample<'a>(
        &self,
        document: &'a Document,
        blueprint: &Blueprint,
    ) -> Result<(Sample<'a>, Value)> {
        let input = blueprint.inputs.build(document, Some(&self.question))?;
        let text = blueprint.inputs.vocabulary().encode(&self.answer)?;
        let labels = match &blueprint.info.frame.answer {
            Some(frame) => frame.start.into_iter().chain(text).chain([frame.end]).collect(),
            None => Vec::new(),
        };
        let evidence =
            input.candidates().step_by(EVIDENCE_EVERY).map(|span| span.node).collect_vec();
        let numbers = json!({
            "ids": input.ids,
            "token_types": input.token_types,
            "segments": input.segments.iter().map(|segment| segment.tokens).collect_vec(),
            "globals": input.segments[0].globals,
            "labels": labels,
            "decoder_start": blueprint.info.frame.answer.as_ref().map(|it| it.decoder_start),
            "anchors": input.candidates().map(|span| span.anchor).collect_vec(),
            "evidence": input.candidates().map(|span| evidence.contains(&span.node)).collect_vec(),
        });
        let targets = [("answer", Target::Tokens(labels)), ("evidence", Target::Nodes(evidence))];
        let targets = targets.map(|(name, target)| (name.to_owned(), target)).into();
        Ok((Sample { document, input, targets }, numbers))
    }
}
