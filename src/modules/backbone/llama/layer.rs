//! The layers, apart from their attention, which encoding and decoding do differently.

use std::rc::Rc;

use tch::Tensor;

use super::config::{Family, Keys};
use crate::Result;
use crate::modules::backbone::rotary::{Frequencies, Rotation};
use crate::nn::attention::Attention;
use crate::nn::{Activation, Epilogue, Linear, Pass, RmsNorm, Scope};

/// All from the token embeddings to the final states.
pub(super) struct Stack {
    pub table: Tensor,
    pub frequencies: Frequencies,
    pub layers: Vec<Rc<Layer>>,
    pub final_norm: RmsNorm,
}

pub(super) struct Layer {
    pub attention: Attention,
    /// The number of heads of keys and values.
    pub groups: i64,
    pub head_size: i64,
    /// How many earlier tokens a token sees.
    pub radius: i64,
    attention_norm: RmsNorm,
    /// Queries, keys and values.
    projections: [Linear; 3],
    /// Qwen3's, for each head of the queries and of the keys.
    head_norms: Option<[RmsNorm; 2]>,
    attention_output: Linear,
    mlp_norm: RmsNorm,
    /// The gate and what it multiplies.
    widen: [Linear; 2],
    activation: Activation,
    narrow: Linear,
}

impl Layer {
    pub fn load(scope: &Scope, keys: &Keys, index: usize) -> Result<Self> {
        let (hidden, wide, head_size) =
            (keys.hidden_size, keys.intermediate_size, keys.head_size());
        let (heads, groups) = (keys.num_attention_heads, keys.groups());
        let [input_bias, output_bias, mlp_bias] = keys.biases();
        let (attention, mlp) = (scope.at("self_attn"), scope.at("mlp"));
        let norm = |scope: Scope, width| RmsNorm::load(&scope, width, keys.rms_norm_eps);
        let project = |name, heads: i64| {
            Linear::load(&attention.at(name), hidden, heads.saturating_mul(head_size), input_bias)
        };
        let widen = |name| Linear::load(&mlp.at(name), hidden, wide, mlp_bias);
        let head_norms = || -> Result<_> {
            Ok([norm(attention.at("q_norm"), head_size)?, norm(attention.at("k_norm"), head_size)?])
        };
        let scale = (head_size as f64).powf(-0.5);
        Ok(Self {
            attention: Attention { heads, scale, dropout: keys.attention_dropout },
            groups,
            head_size,
            radius: keys.radius(index),
            attention_norm: norm(scope.at("input_layernorm"), hidden)?,
            projections: [
                project("q_proj", heads)?,
                project("k_proj", groups)?,
                project("v_proj", groups)?,
            ],
            head_norms: (keys.model_type == Family::Qwen3).then(head_norms).transpose()?,
            attention_output: Linear::load(
                &attention.at("o_proj"),
                heads * head_size,
                hidden,
                output_bias,
            )?,
            mlp_norm: norm(scope.at("post_attention_layernorm"), hidden)?,
            widen: [widen("gate_proj")?, widen("up_proj")?],
            activation: keys.hidden_act,
            narrow: Linear::load(&mlp.at("down_proj"), wide, hidden, mlp_bias)?,
        })
    }

    /// From `[tokens, hidden]` to queries `[tokens, heads * head_size]`, and keys and values
    /// `[tokens, groups * head_size]`.
    pub fn project(&self, states: &Tensor, rotation: &Rotation, pass: &Pass) -> [Tensor; 3] {
        let normed = self.attention_norm.operand(states, pass);
        let [queries, keys, values] =
            self.projections.each_ref().map(|map| map.forward(&normed, pass));
        let rotate = |states: Tensor, side: usize| match &self.head_norms {
            Some(norms) => {
                let by_head = norms[side].operand(&states.unflatten(1, [-1, self.head_size]), pass);
                rotation.apply(&by_head.flatten(1, 2))
            }
            None => rotation.apply(&states),
        };
        [rotate(queries, 0), rotate(keys, 1), values]
    }

    /// Repeats each head of keys or values for the queries' heads that share it.
    pub fn for_each_head(&self, states: &Tensor) -> Tensor {
        let by_group = states.unflatten(1, [self.groups, 1, -1]);
        by_group.expand([-1, -1, self.attention.heads / self.groups, -1], false).flatten(1, 3)
    }

    /// The layer's output, given its input `states` and what attention has `mixed`.
    pub fn finish(&self, states: &Tensor, mixed: &Tensor, pass: &Pass) -> Tensor {
        pass.by_rows([states, mixed], |[states, mixed]| {
            let attended =
                self.attention_output.forward_then(mixed, Epilogue::added_to(states, 0.0), pass);
            let (normed, then) =
                (self.mlp_norm.operand(&attended, pass), Epilogue::added_to(&attended, 0.0));
            self.narrow.forward_gated(&normed, (&self.widen, self.activation), then, pass)
        })
    }
}
