//! The embeddings, the layers, and the heads for tokens and for sequences.

use std::rc::Rc;

use anyhow::Context;
use itertools::Itertools;
use tch::Tensor;

use super::config::{Config, Keys, Pooling};
use super::{DECODER, TABLE};
use crate::Result;
use crate::modules::backbone::embedding::TokenTable;
use crate::modules::backbone::rotary::{Frequencies, Rotation};
use crate::modules::backbone::{AttentionPattern, Backbone, EncoderInput, EncoderOutput, SCORE};
use crate::modules::level::Level;
use crate::nn::attention::Attention;
use crate::nn::{Activation, Epilogue, Init, LayerNorm, Linear, Pass, Scope, embed_tokens};
use crate::support::error::require;

pub(super) struct Network {
    table: Tensor,
    embedding_norm: LayerNorm,
    embedding_dropout: f64,
    layers: Vec<Rc<Layer>>,
    final_norm: LayerNorm,
    /// The radius and the frequencies of the global and of the local layers.
    reaches: [(i64, Frequencies); 2],
    head_size: i64,
    classifier: Option<Classifier>,
    /// The layers that predict tokens.
    predictor: Option<(Transform, Linear)>,
}

impl Network {
    pub fn load(root: &Scope, config: &Config, tokens: usize, predicts: bool) -> Result<Self> {
        let (keys, scope) = (&config.keys, root.at("model"));
        let (hidden, new_rows) = (keys.hidden_size, Init::Normal(keys.initializer_range));
        let rows = TokenTable { stored_rows: keys.vocab_size, hidden, tokens, new_rows };
        let table = rows.load(root, TABLE)?;
        let layer = |index| Layer::load(&scope.at("layers").at(index), keys, index).map(Rc::new);
        let predictor = || -> Result<_> {
            require!(
                root.has("head.dense.weight"),
                "the checkpoint has no layers that predict tokens, as a saved model has not; set `pretrain = false`"
            );
            let weight = rows.load_head(root, DECODER, &table, keys.tie_word_embeddings)?;
            let zero = Init::Constant(0.0);
            let bias =
                || root.load_grown("decoder.bias", &[keys.vocab_size], 0, tokens as i64, zero);
            let decoder = Linear::tied(weight, keys.decoder_bias.then(bias).transpose()?);
            Ok((Transform::load(root, keys)?, decoder))
        };
        let [global, local] = config.ropes.map(|rope| rope.frequencies(keys.head_size()));
        let has_head = keys.classification.has_head();
        Ok(Self {
            embedding_norm: norm(&scope.at("embeddings.norm"), keys)?,
            embedding_dropout: keys.embedding_dropout,
            layers: (0..keys.num_hidden_layers).map(layer).try_collect()?,
            final_norm: norm(&scope.at("final_norm"), keys)?,
            reaches: [(i64::MAX, global), (keys.local_attention / 2, local)],
            head_size: keys.head_size(),
            classifier: has_head.then(|| Classifier::load(root, keys)).transpose()?,
            predictor: predicts.then(predictor).transpose()?,
            table,
        })
    }
}

impl Backbone for Network {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        let positions = input.positions();
        let views = self.reaches.each_ref().map(|(radius, frequencies)| {
            let pattern = AttentionPattern::window(input, *radius, self.head_size, pass);
            Rc::new((pattern, frequencies.at(&positions)))
        });
        let layers = self.layers.iter().map(|layer| {
            let (layer, view) = (layer.clone(), views[usize::from(layer.is_local)].clone());
            move |pass: &Pass, states: &Tensor| layer.forward(states, &view, pass)
        });
        let embedded =
            self.embedding_norm.forward(&input.infuse(embed_tokens(&self.table, &input.ids)));
        let mut output = input
            .through(pass.dropout(&embedded, self.embedding_dropout), layers, pass)
            .normalized(|states| self.final_norm.forward(states));
        if let Some(classifier) = &self.classifier {
            output.tokens = pass.share(output.tokens);
            let score = classifier.forward(&output.tokens, input, &pass.in_fp32());
            output.states.insert(SCORE.to_owned(), (Level::Segment, score));
        }
        output
    }

    fn token_loss(&self, states: &Tensor, labels: &Tensor, pass: &Pass) -> Result<Tensor> {
        let (transform, decoder) = self.predictor.as_ref().context("no layer predicts tokens")?;
        Ok(decoder.cross_entropy(&transform.forward(states, pass), labels, pass))
    }
}

fn norm(scope: &Scope, keys: &Keys) -> Result<LayerNorm> {
    let load = if keys.norm_bias { LayerNorm::load } else { LayerNorm::without_bias };
    load(scope, keys.hidden_size, keys.norm_eps)
}

struct Layer {
    is_local: bool,
    attention: Attention,
    /// The first layer has none, as the embeddings are normalised.
    attention_norm: Option<LayerNorm>,
    /// Queries, keys and values side by side.
    projection: Linear,
    attention_output: Linear,
    mlp_norm: LayerNorm,
    /// Both halves of the gated unit side by side.
    widen: Linear,
    activation: Activation,
    mlp_dropout: f64,
    narrow: Linear,
}

impl Layer {
    fn load(scope: &Scope, keys: &Keys, index: usize) -> Result<Self> {
        let Keys { hidden_size: hidden, intermediate_size: wide, attention_bias, mlp_bias, .. } =
            *keys;
        Ok(Self {
            is_local: keys.is_local(index),
            attention: Attention {
                heads: keys.num_attention_heads,
                scale: (keys.head_size() as f64).powf(-0.5),
                dropout: keys.attention_dropout,
            },
            attention_norm: (index > 0).then(|| norm(&scope.at("attn_norm"), keys)).transpose()?,
            projection: Linear::load(&scope.at("attn.Wqkv"), hidden, 3 * hidden, attention_bias)?,
            attention_output: Linear::load(&scope.at("attn.Wo"), hidden, hidden, attention_bias)?,
            mlp_norm: norm(&scope.at("mlp_norm"), keys)?,
            widen: Linear::load(&scope.at("mlp.Wi"), hidden, 2 * wide, mlp_bias)?,
            activation: keys.hidden_activation,
            mlp_dropout: keys.mlp_dropout,
            narrow: Linear::load(&scope.at("mlp.Wo"), wide, hidden, mlp_bias)?,
        })
    }

    /// `[tokens, hidden]` to the same.
    fn forward(&self, states: &Tensor, view: &(AttentionPattern, Rotation), pass: &Pass) -> Tensor {
        let (pattern, rotation) = view;
        let mixed = {
            let normed = self.attention_norm.as_ref().map(|norm| norm.operand(states, pass));
            let parts =
                self.projection.forward(normed.as_ref().unwrap_or(states), pass).chunk(3, 1);
            let [queries, keys] = [0, 1].map(|part| rotation.apply(&parts[part]));
            pattern.attend(self.attention, [&queries, &keys, &parts[2]], pass)
        };
        pass.by_rows([states, &mixed], |[states, mixed]| {
            let added = Epilogue::added_to(states, self.attention.dropout);
            let attended = self.attention_output.forward_then(mixed, added, pass);
            let halves =
                self.widen.forward(&self.mlp_norm.operand(&attended, pass), pass).chunk(2, 1);
            let wide =
                pass.dropout(&(self.activation.apply(&halves[0]) * &halves[1]), self.mlp_dropout);
            self.narrow.forward_then(&wide, Epilogue::added_to(&attended, 0.0), pass)
        })
    }
}

/// What both heads start with.
struct Transform {
    dense: Linear,
    activation: Activation,
    norm: LayerNorm,
}

impl Transform {
    fn load(root: &Scope, keys: &Keys) -> Result<Self> {
        let hidden = keys.hidden_size;
        Ok(Self {
            dense: Linear::load(&root.at("head.dense"), hidden, hidden, keys.classifier_bias)?,
            activation: keys.classifier_activation,
            norm: norm(&root.at("head.norm"), keys)?,
        })
    }

    fn forward(&self, states: &Tensor, pass: &Pass) -> Tensor {
        let then = Epilogue { norm: Some(&self.norm), ..Epilogue::activated(self.activation) };
        self.dense.forward_then(states, then, pass)
    }
}

struct Classifier {
    pooling: Pooling,
    transform: Transform,
    dropout: f64,
    output: Linear,
}

impl Classifier {
    fn load(root: &Scope, keys: &Keys) -> Result<Self> {
        let labels = keys.classification.labels().len() as i64;
        Ok(Self {
            pooling: keys.classifier_pooling,
            transform: Transform::load(root, keys)?,
            dropout: keys.classifier_dropout,
            output: Linear::load(&root.at("classifier"), keys.hidden_size, labels, true)?,
        })
    }

    /// `[tokens, hidden]` to fp32 logits `[segments, labels]`.
    fn forward(&self, states: &Tensor, input: &EncoderInput, pass: &Pass) -> Tensor {
        let sizes = input.segments.iter().map(|segment| segment.tokens as i64).collect_vec();
        let pool = |segment: &Tensor| match self.pooling {
            Pooling::Cls => segment.get(0),
            Pooling::Mean => segment.mean_dim(0, false, None),
        };
        let pooled = states.split_with_sizes(sizes, 0).iter().map(pool).collect_vec();
        let transformed = self.transform.forward(&Tensor::stack(&pooled, 0), pass);
        self.output.forward(&pass.dropout(&transformed, self.dropout), pass)
    }
}
