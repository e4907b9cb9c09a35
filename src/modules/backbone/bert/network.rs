//! The embeddings, the layers and the sequence-classification head.

use std::rc::Rc;

use tch::Tensor;

use super::config::{Config, Family};
use super::names;
use crate::Result;
use crate::data::input::segment_rows;
use crate::modules::backbone::embedding::TokenTable;
use crate::modules::backbone::{AttentionPattern, Backbone, EncoderInput, EncoderOutput, SCORE};
use crate::modules::level::Level;
use crate::nn::attention::Attention;
use crate::nn::{
    Activation, Epilogue, Init, LayerNorm, Linear, Pass, Scope, embed, embed_tokens, indices,
};

pub(super) struct Network {
    embeddings: Embeddings,
    layers: Vec<Rc<Layer>>,
    head_size: i64,
    classifier: Option<Classifier>,
}

impl Network {
    pub fn load(root: &Scope, config: &Config, tokens: usize) -> Result<Self> {
        let scope = root.at(names::prefix(config.model_type).trim_end_matches('.'));
        let embeddings = Embeddings::load(&scope.at("embeddings"), config, tokens)?;
        let layer = |index| Layer::load(&scope.at("encoder.layer").at(index), config).map(Rc::new);
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        if !config.classification.has_head() && scope.has("pooler.dense.weight") {
            // Nothing reads the pooler, but transformers would draw one for an export without it.
            square(&scope.at("pooler.dense"), config)?;
        }
        Ok(Self {
            embeddings,
            layers,
            head_size: config.hidden_size / config.num_attention_heads,
            classifier: config
                .classification
                .has_head()
                .then(|| Classifier::load(root, config))
                .transpose()?,
        })
    }
}

impl Backbone for Network {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        let pattern = Rc::new(AttentionPattern::window(input, i64::MAX, self.head_size, pass));
        let layers = self.layers.iter().map(|layer| {
            let (layer, pattern) = (layer.clone(), pattern.clone());
            move |pass: &Pass, states: &Tensor| layer.forward(states, &pattern, pass)
        });
        let mut output = input.through(self.embeddings.forward(input, pass), layers, pass);
        if let Some(classifier) = &self.classifier {
            output.tokens = pass.share(output.tokens);
            let starts = segment_rows(input.segments).map(|rows| rows.start);
            let first = output.tokens.index_select(0, &indices(starts, input.ids.device()));
            let score = classifier.forward(&first, &pass.in_fp32());
            output.states.insert(SCORE.to_owned(), (Level::Segment, score));
        }
        output
    }
}

/// A linear layer from `hidden` to `hidden`.
fn square(scope: &Scope, config: &Config) -> Result<Linear> {
    Linear::load(scope, config.hidden_size, config.hidden_size, true)
}

fn norm(scope: &Scope, config: &Config) -> Result<LayerNorm> {
    LayerNorm::load(&scope.at("LayerNorm"), config.hidden_size, config.layer_norm_eps)
}

struct Embeddings {
    tokens: Tensor,
    positions: Tensor,
    first_position: i64,
    types: Tensor,
    norm: LayerNorm,
    dropout: f64,
}

impl Embeddings {
    fn load(scope: &Scope, config: &Config, tokens: usize) -> Result<Self> {
        let (hidden, new_rows) = (config.hidden_size, Init::Normal(config.initializer_range));
        let table = TokenTable { stored_rows: config.vocab_size, hidden, tokens, new_rows };
        Ok(Self {
            tokens: table.load(scope, "word_embeddings.weight")?,
            positions: scope
                .load("position_embeddings.weight", &[config.max_position_embeddings, hidden])?,
            first_position: config.first_position(),
            types: scope.load("token_type_embeddings.weight", &[config.type_vocab_size, hidden])?,
            norm: norm(scope, config)?,
            dropout: config.hidden_dropout_prob,
        })
    }

    /// `[tokens, hidden]`
    fn forward(&self, input: &EncoderInput, pass: &Pass) -> Tensor {
        let types = match &input.token_types {
            Some(types) => embed(&self.types, types),
            None => self.types.get(0),
        };
        let positions = embed(&self.positions, &(input.positions() + self.first_position));
        let sum = input.infuse(embed_tokens(&self.tokens, &input.ids)) + types + positions;
        pass.dropout(&self.norm.forward(&sum), self.dropout)
    }
}

struct Layer {
    attention: Attention,
    /// Queries, keys and values.
    projections: [Linear; 3],
    attention_output: Residual,
    intermediate: Linear,
    activation: Activation,
    output: Residual,
}

impl Layer {
    fn load(scope: &Scope, config: &Config) -> Result<Self> {
        let (hidden, wide) = (config.hidden_size, config.intermediate_size);
        let heads = config.num_attention_heads;
        let projection = |name| square(&scope.at("attention.self").at(name), config);
        Ok(Self {
            attention: Attention {
                heads,
                scale: ((hidden / heads) as f64).powf(-0.5),
                dropout: config.attention_probs_dropout_prob,
            },
            projections: [projection("query")?, projection("key")?, projection("value")?],
            attention_output: Residual::load(&scope.at("attention.output"), hidden, config)?,
            intermediate: Linear::load(&scope.at("intermediate.dense"), hidden, wide, true)?,
            activation: config.hidden_act,
            output: Residual::load(&scope.at("output"), wide, config)?,
        })
    }

    /// `[tokens, hidden]` to the same.
    fn forward(&self, states: &Tensor, pattern: &AttentionPattern, pass: &Pass) -> Tensor {
        let operand = pass.cast(states);
        let projected = self.projections.each_ref().map(|map| map.forward(&operand, pass));
        let mixed = pattern.attend(self.attention, projected.each_ref(), pass);
        pass.by_rows([states, &mixed], |[states, mixed]| {
            let attended = self.attention_output.forward(mixed, states, pass);
            let activated = Epilogue::activated(self.activation);
            let wide = self.intermediate.forward_then(&attended, activated, pass);
            self.output.forward(&wide, &attended, pass)
        })
    }
}

/// Ends a sublayer: projects its values, adds the sublayer's input, and normalises.
struct Residual {
    dense: Linear,
    norm: LayerNorm,
    dropout: f64,
}

impl Residual {
    fn load(scope: &Scope, width: i64, config: &Config) -> Result<Self> {
        Ok(Self {
            dense: Linear::load(&scope.at("dense"), width, config.hidden_size, true)?,
            norm: norm(scope, config)?,
            dropout: config.hidden_dropout_prob,
        })
    }

    fn forward(&self, values: &Tensor, input: &Tensor, pass: &Pass) -> Tensor {
        let then = Epilogue { norm: Some(&self.norm), ..Epilogue::added_to(input, self.dropout) };
        self.dense.forward_then(values, then, pass)
    }
}

/// `W₂ tanh(W₁ h + b₁) + b₂`. BERT calls the first layer its pooler.
struct Classifier {
    dense: Linear,
    output: Linear,
    /// The dropout rates before each of the two layers.
    dropout: [f64; 2],
}

impl Classifier {
    fn load(root: &Scope, config: &Config) -> Result<Self> {
        let rate = config.classifier_dropout.unwrap_or(config.hidden_dropout_prob);
        let (dense, output, dropout) = match config.model_type {
            Family::Bert => ("bert.pooler.dense", "classifier", [0.0, rate]),
            _ => ("classifier.dense", "classifier.out_proj", [rate, rate]),
        };
        let labels = config.classification.labels().len() as i64;
        Ok(Self {
            dense: square(&root.at(dense), config)?,
            output: Linear::load(&root.at(output), config.hidden_size, labels, true)?,
            dropout,
        })
    }

    /// `[segments, hidden]` to fp32 logits `[segments, labels]`.
    fn forward(&self, states: &Tensor, pass: &Pass) -> Tensor {
        let pooled = self.dense.forward(&pass.dropout(states, self.dropout[0]), pass).tanh();
        self.output.forward(&pass.dropout(&pooled, self.dropout[1]), pass)
    }
}
