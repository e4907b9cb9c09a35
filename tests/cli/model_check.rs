//! `plugin::check_model` passes the shipped models, and finds each flaw that it promises to.

use std::cell::Cell;

use docstruct::plugin::{
    Architecture, Backbone, BackboneInfo, Checkpoint, CheckpointName, Encoder, EncoderInput,
    EncoderOutput, Frame, GraphModule, GraphNetwork, HeadContext, Init, Level, Pass, Scope,
    Supplies, TOKENS, TensorNames, Vocabulary, check_model,
};
use docstruct::tch::{Device, Kind, Tensor};
use docstruct::{Overrides, Recipe, Registry, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sandbox::{assert_says, project};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
enum Flaw {
    None,
    Detached,
    Muted,
    Drifts,
    Unsaved,
    Remembers,
}

/// Adds a learned vector to each node's state.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Shift {
    flaw: Flaw,
}

struct Shifting {
    flaw: Flaw,
    vector: Tensor,
    noise: Tensor,
    calls: Cell<f64>,
}

impl GraphModule for Shift {
    fn reads(&self) -> Vec<String> {
        vec![TOKENS.to_owned()]
    }

    fn level(&self) -> Level {
        Level::Node
    }

    fn build(&self, scope: &Scope, supplies: Supplies) -> Result<Box<dyn GraphNetwork>> {
        let shape = [supplies.backbone.hidden];
        Ok(Box::new(Shifting {
            flaw: self.flaw,
            vector: scope.load_or_init("vector", &shape, Init::Normal(1.0))?,
            noise: Tensor::randn(shape, (Kind::Float, Device::Cpu)),
            calls: Cell::new(0.0),
        }))
    }
}

impl GraphNetwork for Shifting {
    fn forward(&self, context: &HeadContext) -> Result<Tensor> {
        let nodes = context.encoded.per_node(TOKENS, context.input)?;
        Ok(match self.flaw {
            Flaw::None => nodes + &self.vector,
            Flaw::Detached => nodes + self.vector.detach(),
            Flaw::Muted => nodes + &self.vector * 0.0,
            Flaw::Unsaved => nodes + &self.vector + &self.noise,
            Flaw::Remembers => nodes + &self.vector + self.calls.replace(self.calls.get() + 1.0),
            Flaw::Drifts => {
                // Computed again, the layer is not the same.
                let (vector, calls) = (self.vector.shallow_clone(), Cell::new(1.0));
                context.pass.checkpoint(&context.pass.share(nodes), move |_, nodes| {
                    nodes + &vector * calls.replace(5.0)
                })
            }
        })
    }
}

/// Adds the mean of all tokens to each, whatever their segments.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Leaky {
    checkpoint: CheckpointName,
}

struct Table(Tensor);

impl Encoder for Leaky {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        512
    }

    fn open(&self, _: &Checkpoint) -> Result<Box<dyn Architecture>> {
        Ok(Box::new(self.clone()))
    }
}

impl Architecture for Leaky {
    fn vocab_size(&self) -> usize {
        400
    }

    fn info(&self, _: &Vocabulary) -> Result<BackboneInfo> {
        Ok(BackboneInfo::new(8, 1.0, Frame { suffix: vec![2], ..Frame::default() }))
    }

    fn tensor_names(&self) -> TensorNames {
        TensorNames::default()
    }

    fn build(&self, scope: &Scope, tokens: usize, _: bool) -> Result<Box<dyn Backbone>> {
        Ok(Box::new(Table(scope.load_or_init("table", &[tokens as i64, 8], Init::Normal(1.0))?)))
    }

    fn config(&self, _: usize) -> Result<Value> {
        Ok(Value::Null)
    }
}

impl Backbone for Table {
    fn encode(&self, input: &EncoderInput, _: &Pass) -> EncoderOutput {
        let states = self.0.index_select(0, &input.ids);
        EncoderOutput::new(states.mean_dim(0, true, None) + states)
    }
}

fn check(recipe: &str, checkpoint: &str, task: &str, sets: &[&str]) -> Result<()> {
    let mut registry = Registry::builtin();
    registry.graph_modules.add::<Shift>("shift")?;
    registry.encoders.add::<Leaky>("leaky")?;
    let folder = project("tests/fixtures/checkpoints").join(checkpoint);
    let mut overrides = Overrides::default();
    overrides.profiles.push("quick".to_owned());
    overrides.sets.extend(sets.iter().map(|set| set.to_string()));
    overrides.sets.push(format!("encoder.checkpoint={}", folder.display()));
    // In place of the bundled copy, which would be unpacked into the user's cache.
    let data = project("recipes/sample").join(task);
    overrides.sets.push(format!("tasks.{task}.data.path={}", data.display()));
    check_model(&Recipe::load(recipe.as_ref(), &overrides, &registry)?, task, &registry)
}

#[test]
fn shipped_models_pass() {
    check("led-emb-depth-tok-type", "led", "qasper", &[]).unwrap();
    check("longt5-emb-type-tok-depth", "longt5-tglobal", "evidence-inference", &[]).unwrap();
    check("sdhg", "t5", "conditionalqa", &["graph.discourse.parser=rules"]).unwrap();
}

#[test]
fn each_flaw_is_named() {
    const EVIDENCE_ONLY: &str = "tasks.qasper.heads.answer=false";
    let with_module = |flaw: &str| {
        let module = format!("graph.shift.flaw={flaw}");
        let sets = [EVIDENCE_ONLY, "tasks.qasper.heads.evidence.reads=['shift']", &module];
        check("led-vanilla", "led", "qasper", &sets)
    };
    with_module("None").unwrap();
    for (flaw, message) in [
        ("Detached", "no gradient reaches `graph.shift.vector`"),
        ("Muted", "the gradient of `graph.shift.vector` is 0"),
        ("Drifts", "activation checkpointing changes the gradient of `graph.shift.vector`"),
        ("Unsaved", "the saved model gives other outputs"),
        ("Remembers", "loss changes after another example"),
    ] {
        assert_says(&with_module(flaw).unwrap_err().to_string(), message);
    }
    let sets = [EVIDENCE_ONLY, "tasks.qasper.pretrain=false", "encoder=leaky"];
    let error = check("led-vanilla", "led", "qasper", &sets).unwrap_err();
    assert_says(&error.to_string(), "states change beside another");
}
