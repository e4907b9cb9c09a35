//! A backbone from outside the crate, on docstruct's attention.

use std::rc::Rc;

use docstruct::plugin::*;
use docstruct::tch::Tensor;
use docstruct::{Registry, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Two new transformer layers with windowed attention, on BART's token embeddings.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Small {
    /// A BART checkpoint: a hub name or a folder.
    checkpoint: CheckpointName,
    /// The most tokens of an input; longer ones are truncated.
    max_tokens: usize,
    /// How many tokens to either side a token attends to.
    radius: u16,
}

impl Encoder for Small {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    fn open(&self, checkpoint: &Checkpoint) -> Result<Box<dyn Architecture>> {
        let (radius, max_tokens) = (self.radius.into(), self.max_tokens as i64);
        Ok(Box::new(Config { radius, max_tokens, ..checkpoint.config()? }))
    }
}

#[derive(Deserialize)]
struct Config {
    d_model: i64,
    vocab_size: usize,
    #[serde(skip)]
    radius: i64,
    #[serde(skip)]
    max_tokens: i64,
}

impl Architecture for Config {
    fn vocab_size(&self) -> usize {
        self.vocab_size
    }

    fn info(&self, vocabulary: &Vocabulary) -> Result<BackboneInfo> {
        let (prefix, end) = (vec![vocabulary.token_id("<s>")?], vec![vocabulary.token_id("</s>")?]);
        let frame = Frame { prefix, separator: end.clone(), suffix: end, ..Frame::default() };
        Ok(BackboneInfo::new(self.d_model, 0.03, frame))
    }

    fn tensor_names(&self) -> TensorNames {
        let names = TensorNames { ignored: &["coder.", "lm_head", "logits"], ..Default::default() };
        TensorNames { token_embeddings: &["shared."], never_redrawn: &["norm", "pos"], ..names }
    }

    fn adapt(&self, weights: &mut Weights) -> Result<()> {
        weights.rename(|name| name.trim_start_matches("model.").to_owned());
        Ok(())
    }

    fn build(&self, scope: &Scope, tokens: usize, _: bool) -> Result<Box<dyn Backbone>> {
        let (hidden, radius, init) = (self.d_model, self.radius, Init::Normal(0.03));
        let shape = [self.vocab_size as i64, hidden];
        let tokens = scope.load_grown("shared.weight", &shape, 0, tokens as i64, init)?;
        let positions = scope.load_or_init("positions.weight", &[self.max_tokens, hidden], init)?;
        let layer = |index| Layer::new(&scope.at("layers").at(index), hidden).map(Rc::new);
        Ok(Box::new(Network { tokens, positions, layers: [layer(0)?, layer(1)?], radius }))
    }

    fn config(&self, tokens: usize) -> Result<Value> {
        Ok(json!({ "d_model": self.d_model, "vocab_size": self.vocab_size.max(tokens) }))
    }
}

struct Network {
    tokens: Tensor,
    positions: Tensor,
    layers: [Rc<Layer>; 2],
    radius: i64,
}

impl Backbone for Network {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        let pattern = Rc::new(AttentionPattern::window_and_globals(input, self.radius, pass));
        let layers = self.layers.iter().map(|layer| {
            let (layer, pattern) = (layer.clone(), pattern.clone());
            move |pass: &Pass, states: &Tensor| layer.forward(states, &pattern, pass)
        });
        let embed = |table, ids: &Tensor| Tensor::embedding(table, ids, -1, false, false);
        let embedded = embed(&self.tokens, &input.ids) + embed(&self.positions, &input.positions());
        input.through(input.infuse(embedded), layers, pass)
    }
}

struct Layer {
    norm: RmsNorm,
    /// Gives queries, keys, values and the feed-forward units at once.
    widen: Linear,
    narrow: Linear,
}

impl Layer {
    fn new(scope: &Scope, hidden: i64) -> Result<Self> {
        let norm = RmsNorm::new(&scope.at("norm"), hidden, 1e-6)?;
        let widen = Linear::new(&scope.at("widen"), hidden, 4 * hidden)?;
        Ok(Self { norm, widen, narrow: Linear::new(&scope.at("narrow"), 2 * hidden, hidden)? })
    }

    /// `[tokens, hidden]` to the same shape.
    fn forward(&self, states: &Tensor, pattern: &AttentionPattern, pass: &Pass) -> Tensor {
        let parts = self.widen.forward(&self.norm.forward(states), pass).chunk(4, 1);
        let scale = (states.size()[1] as f64 / 4.0).powf(-0.5);
        let attention = Attention { heads: 4, scale, dropout: 0.1 };
        let mixed = pattern.attend(attention, [&parts[0], &parts[1], &parts[2]], pass);
        states + self.narrow.forward(&Tensor::cat(&[mixed, parts[3].gelu("none")], 1), pass)
    }
}

/// Adds this crate's components.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.encoders.add::<Small>("small")
}
