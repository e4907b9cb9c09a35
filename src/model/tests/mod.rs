//! Whole models on the tiny checkpoints of `tests/fixtures`, whose script records what
//! transformers and PyTorch give.

mod batching;
mod beams;
mod behaviour;
mod bert;
mod families;
mod frozen;
mod lengths;
mod llama;
mod loading;
mod lora;
mod modernbert;
mod parity;
mod ranking;
mod reader;
mod real;
mod sdhg;
mod summaries;
mod variants;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tch::Tensor;

use super::{Blueprint, Form, Model, Purpose, Sample, Wanted};
use crate::data::input::{ModelInput, Segment};
use crate::document::{Document, DocumentBuilder};
use crate::modules::backbone::Prompt;
use crate::modules::backbone::generation::Search;
use crate::nn::{Pass, Weights, indices};
use crate::task::prediction::Target;
use crate::testing::{device, fixture, max_difference};
use crate::{BadInput, Overrides, Recipe, Registry, Result, Seed};

const TOLERANCE: f64 = 1e-4;
/// One of each way to attend.
const CHECKPOINTS: [&str; 4] = ["led", "t5", "longt5-local", "longt5-tglobal"];

/// A model for `task`, whose encoder is of the type that the checkpoint's name tells.
fn try_model(checkpoint: &Path, task: &str, sets: &[&str]) -> Result<Model> {
    let name = checkpoint.file_name().unwrap().to_string_lossy();
    let encoder = match name.split('-').next().unwrap() {
        "t5" | "flan" => "t5",
        "longt5" => "longt5",
        "modernbert" | "ModernBERT" => "modernbert",
        "llama" | "qwen2" | "qwen3" | "mistral" | "SmolLM2" => "llama",
        _ => "led",
    };
    let base = [
        format!("encoder.type={encoder}"),
        format!("encoder.checkpoint={}", checkpoint.display()),
        "encoder.max_tokens=640".to_owned(),
    ];
    let overrides = Overrides {
        sets: base.into_iter().chain(sets.iter().map(|set| set.to_string())).collect(),
        ..Overrides::default()
    };
    let registry = Registry::builtin();
    let spec = Recipe::load(Path::new("led-vanilla"), &overrides, &registry)?
        .model_spec(Some(task), &registry)?;
    Blueprint::open(spec, None, &registry)?.build(Purpose::Task(Seed(0)), device(), &registry)
}

fn checkpoint(name: &str) -> PathBuf {
    fixture("checkpoints").join(name)
}

fn tiny(name: &str, task: &str, sets: &[&str]) -> Model {
    try_model(&checkpoint(name), task, sets).unwrap()
}

/// The backbone alone: a generator whose loss is the plain cross-entropy.
fn language_model(checkpoint: &Path, sets: &[&str]) -> Result<Model> {
    let own = [
        "encoder.dropout=0",
        "tasks.qasper.heads.evidence=false",
        "tasks.qasper.heads.answer.weight=1",
    ];
    try_model(checkpoint, "qasper", &[&own, sets].concat())
}

fn expected(path: &str) -> Weights {
    Weights::open(&fixture("expected").join(path)).unwrap()
}

fn ids(file: &Weights, name: &str) -> Vec<u32> {
    Vec::<i64>::try_from(file.get(name).unwrap()).unwrap().into_iter().map(|id| id as u32).collect()
}

fn input_of(ids: Vec<u32>, globals: usize) -> ModelInput {
    ModelInput {
        segments: vec![Segment { tokens: ids.len(), globals }],
        ids,
        ..ModelInput::default()
    }
}

/// A title, then `paragraphs` under one heading.
fn document(paragraphs: usize) -> Document {
    let mut builder = DocumentBuilder::new("d", "On sorting owls");
    let section = builder.push(builder.root(), "title", "Method");
    for number in 0..paragraphs {
        builder.push(section, "p", &format!("We train model {number} on the data set."));
    }
    builder.finish().unwrap()
}

#[track_caller]
fn assert_close(actual: &Tensor, expected: &Tensor, what: &str) {
    let difference = max_difference(actual, expected);
    assert!(difference < TOLERANCE, "{what} differs by {difference}");
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, phrase: &str) {
    let error = outcome.err().expect("an error");
    assert!(error.is::<BadInput>() && format!("{error:#}").contains(phrase), "{error:#}");
}

impl Model {
    fn teacher_forced_logits(&self, input: &ModelInput, labels: &[u32]) -> Tensor {
        let (frame, mut whole) = (&self.blueprint.info.frame, input.clone());
        let inputs = frame.answer.as_ref().unwrap().decoder_inputs(labels);
        if frame.is_causal() {
            whole.append(&inputs);
        }
        let states = self.encode(&whole);
        let target_states = states.slice(0, input.ids.len() as i64, None, 1);
        let prompt = Prompt { target_states: Some(&target_states), ..Prompt::of_memory(states) };
        self.backbone
            .target_logits(&prompt, &indices(inputs, self.device), &self.evaluation())
            .unwrap()
    }

    /// Compares the gradients for the head `name` with all that `case` has, with and without
    /// checkpointing. Returns the loss.
    #[track_caller]
    fn assert_gradients(
        &self,
        input: &ModelInput,
        name: &str,
        target: Target,
        case: &Weights,
    ) -> f64 {
        let (document, targets) = (document(1), [(name.to_owned(), target)].into());
        let sample = Sample { document: &document, input: input.clone(), targets };
        [false, true].map(|checkpointing| {
            let (loss, gradients) = self.gradients(&sample, 0, checkpointing);
            let stored = case.names().into_iter().filter(|key| key.starts_with("grad."));
            assert_eq!(gradients.len(), stored.count());
            for (name, gradient) in &gradients {
                assert_close(gradient, &case.get(&format!("grad.{name}")).unwrap(), name);
            }
            loss
        })[0]
    }

    fn for_pretraining(&self) -> Self {
        let purpose = Purpose::Pretraining { seed: Seed(0), sentinels: 0 };
        self.blueprint.build(purpose, self.device, &Registry::builtin()).unwrap()
    }

    /// [`check`](super::check::check) on two small documents.
    fn assert_sound(&self) {
        let documents = [4, 2].map(document);
        let [one, other] = documents.each_ref().map(|document| self.sample(document));
        super::check::check(self, &one, &other, &Registry::builtin()).unwrap();
    }

    /// The output of every layer, with all segments in one batch.
    fn layer_states(&self, input: &ModelInput, pass: &Pass) -> Vec<Tensor> {
        self.run_backbone(&self.tables, input, Wanted::EveryLayer, pass).into_layers()
    }

    fn learn(
        &self,
        sample: &Sample,
        share: f64,
        seed: Seed,
        again: bool,
    ) -> Result<Option<Tensor>> {
        self.learn_together(std::slice::from_ref(sample), share, self.training(seed, again))
    }

    /// The loss and every gradient of one sample.
    fn gradients(
        &self,
        sample: &Sample,
        seed: u64,
        checkpointing: bool,
    ) -> (f64, HashMap<String, Tensor>) {
        let loss =
            self.learn(sample, 1.0, Seed(seed), checkpointing).unwrap().unwrap().double_value(&[]);
        (loss, self.take_gradients())
    }

    /// Zeros where none arrived.
    fn take_gradients(&self) -> HashMap<String, Tensor> {
        let all = self.parameters.take_gradients().zip(self.parameters.trainable());
        all.map(|((name, gradient), (_, own))| (name, gradient.unwrap_or_else(|| own.zeros_like())))
            .collect()
    }

    /// A sample for every head of either task.
    fn sample<'a>(&self, document: &'a Document) -> Sample<'a> {
        let targets = [
            ("answer", Target::Text("the data set".to_owned())),
            ("label", Target::Class(2)),
            ("evidence", Target::Nodes(vec![document.reading_order()[3]])),
        ];
        let input = self.input(document, Some("Which data?")).unwrap();
        Sample {
            document,
            input,
            targets: targets.map(|(name, target)| (name.to_owned(), target)).into(),
        }
    }
}
