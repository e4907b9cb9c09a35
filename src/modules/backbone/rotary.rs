//! Rotary position embeddings (Su et al., 2021), with the scalings of published configurations.

use std::f64::consts::TAU;

use anyhow::ensure;
use serde::Deserialize;
use serde_json::{Map, Value};
use tch::{Device, Kind, Tensor};

use crate::Result;
use crate::support::error::Blame;

/// transformers' `rope_parameters`.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct Rope {
    rope_theta: f64,
    original_max_position_embeddings: f64,
    #[serde(flatten)]
    scaling: Scaling,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum Scaling {
    /// "dynamic" scales only past `max_position_embeddings`, which no input may exceed.
    #[serde(alias = "dynamic")]
    Default {},
    Linear {
        factor: f64,
    },
    Llama3 {
        factor: f64,
        low_freq_factor: f64,
        high_freq_factor: f64,
    },
    Yarn {
        factor: f64,
        attention_factor: Option<f64>,
        beta_fast: Option<f64>,
        beta_slow: Option<f64>,
        truncate: Option<bool>,
    },
}

impl Rope {
    /// Reads `tables` of `rope_parameters` or `rope_scaling`, of which later ones override earlier
    /// ones. `theta` and `positions` are the model's own settings.
    pub fn read(tables: &[&Value], theta: f64, positions: i64) -> Result<Self> {
        let given = tables.iter().filter_map(|table| table.as_object()).flatten();
        let mut table: Map<_, _> =
            given.filter(|it| !it.1.is_null()).map(|(key, it)| (key.clone(), it.clone())).collect();
        let kind = table.remove("type").unwrap_or("default".into());
        table.entry("rope_type").or_insert(kind);
        table.entry("rope_theta").or_insert(theta.into());
        table.entry("original_max_position_embeddings").or_insert(positions.into());
        for key in ["partial_rotary_factor", "mscale_all_dim"] {
            let is_plain = |value: &Value| key != "mscale_all_dim" && value.as_f64() == Some(1.0);
            ensure!(table.get(key).is_none_or(is_plain), "`{key}` is not supported");
        }
        for (key, value) in &table {
            ensure!(
                value.as_f64().is_none_or(|it| it > 0.0),
                "the rope's `{key}` must be positive"
            );
        }
        serde_json::from_value(table.into()).blame("`rope_parameters` or `rope_scaling`")
    }

    /// How many positions a model has whose `max_position_embeddings` are `stated`.
    pub fn positions(&self, stated: i64) -> i64 {
        match self.scaling {
            Scaling::Linear { factor } | Scaling::Yarn { factor, .. } => {
                stated.max((factor * self.original_max_position_embeddings) as i64)
            }
            _ => stated,
        }
    }

    /// The frequencies for heads of `size`. They are computed in fp32, as in transformers, since a
    /// position multiplies their rounding error.
    pub fn frequencies(&self, size: i64) -> Frequencies {
        let Self { rope_theta: theta, original_max_position_embeddings: context, .. } = *self;
        let pairs = Tensor::arange(size / 2, (Kind::Float, Device::Cpu));
        let plain = Tensor::pow_scalar(theta, &(&pairs * 2 / size)).reciprocal();
        // `share` is how much of each frequency is divided by `factor`.
        let blend = |share: Tensor, factor: f64| {
            plain.lerp_tensor(&(&plain / factor), &share.clamp(0.0, 1.0))
        };
        let (values, amplitude) = match self.scaling {
            Scaling::Default {} => (plain.shallow_clone(), 1.0),
            Scaling::Linear { factor } => (&plain / factor, 1.0),
            Scaling::Llama3 { factor, low_freq_factor: low, high_freq_factor: high } => {
                let turns = &plain * (context / TAU);
                (blend((high - turns) / (high - low), factor), 1.0)
            }
            Scaling::Yarn { factor, attention_factor, beta_fast, beta_slow, truncate } => {
                // The pair that turns so many times within the original context.
                let pair = |turns: f64| size as f64 * (context / (turns * TAU)).log(theta) / 2.0;
                let (mut first, mut last) =
                    (pair(beta_fast.unwrap_or(32.0)), pair(beta_slow.unwrap_or(1.0)));
                if truncate.unwrap_or(true) {
                    (first, last) = (first.floor(), last.ceil());
                }
                let (first, last) = (first.max(0.0), last.min(size as f64 - 1.0));
                let span = if first == last { 0.001 } else { last - first };
                let amplitude = attention_factor.unwrap_or(1.0 + 0.1 * factor.max(1.0).ln());
                (blend((&pairs - first) / span, factor), amplitude)
            }
        };
        Frequencies { values, amplitude }
    }
}

pub(super) struct Frequencies {
    /// `[head_size / 2]`
    values: Tensor,
    amplitude: f64,
}

impl Frequencies {
    /// `positions` is `[tokens]`, or `[1]` for all.
    pub fn at(&self, positions: &Tensor) -> Rotation {
        let values = crate::nn::upload(&self.values, positions.device());
        let angles = positions.to_kind(Kind::Float).view([-1, 1, 1, 1]) * values;
        let sines = angles.sin() * self.amplitude;
        Rotation {
            cosines: angles.cos() * self.amplitude,
            sines: Tensor::cat(&[-&sines, sines], 2),
        }
    }
}

/// Turns each value of a head's first half together with its counterpart in the second.
pub(super) struct Rotation {
    /// `[tokens, 1, 1, head_size / 2]`
    cosines: Tensor,
    /// `[tokens, 1, 2, head_size / 2]`, with the sign for each half.
    sines: Tensor,
}

impl Rotation {
    /// `[tokens, heads * head_size]` to the same in fp32.
    pub fn apply(&self, states: &Tensor) -> Tensor {
        let halves = states.unflatten(1, [-1, 2, self.cosines.size()[3]]);
        (&halves * &self.cosines).addcmul_(&halves.flip([2]), &self.sines).flatten(1, 3)
    }
}
