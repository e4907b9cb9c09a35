//! T5's encoder, with full, local or transient-global attention.

use std::rc::Rc;

use itertools::izip;
use tch::{Device, Kind, Tensor};

use super::config::Config;
use super::layers::{AttentionBlock, FeedForward, Norm, RelativeBias};
use crate::Result;
use crate::backbone::{EncoderInput, EncoderNetwork};
use crate::nn::window::Window;
use crate::nn::{Pass, Scope, embed, indices};

pub(super) struct T5Encoder {
    tokens: Tensor,
    /// `None` is full attention.
    radius: Option<i64>,
    bias: RelativeBias,
    /// The tokens per summary, and the bias by distance in summaries.
    summaries: Option<(i64, RelativeBias)>,
    layers: Vec<Rc<Layer>>,
    final_norm: Norm,
    dropout: f64,
}

impl T5Encoder {
    pub fn load(scope: &Scope, config: &Config, shared: &Tensor) -> Result<Self> {
        let first = scope.at("block.0.layer.0").at(config.encoder_attention_name());
        let bias = |name| RelativeBias::load(&first.at(name), config, true);
        let summary_bias = config
            .has_global_blocks()
            .then(|| bias("global_relative_attention_bias"))
            .transpose()?;
        let layer = |index| Layer::load(&scope.at("block").at(index), config).map(Rc::new);
        Ok(Self {
            tokens: shared.shallow_clone(),
            radius: config.encoder_attention_type.map(|_| config.local_radius),
            bias: bias("relative_attention_bias")?,
            summaries: summary_bias.map(|bias| (config.global_block_size, bias)),
            layers: (0..config.num_layers).map(layer).collect::<Result<_>>()?,
            final_norm: Norm::load(&scope.at("final_layer_norm"), config)?,
            dropout: config.dropout_rate,
        })
    }

    fn plan(&self, tokens: i64, device: Device, pass: &Pass) -> Plan {
        let radius = self.radius.unwrap_or(tokens);
        // Only whole blocks get a summary. Tokens left over join the last one.
        let count = self.summaries.as_ref().map_or(0, |(size, _)| tokens / size);
        let window = Window::new(tokens, radius, tokens..tokens + count, device);
        let offsets = window.key_positions() - window.query_positions();
        let mut bias = self.bias.at(&offsets, Some(&offsets.abs().gt(radius)));
        let summaries =
            self.summaries.as_ref().filter(|_| count > 0).map(|(size, summary_bias)| {
                let summary_of =
                    indices((0..tokens).map(|token| (token / size).min(count - 1)), device);
                let offsets = Tensor::arange(count, (Kind::Int64, device))
                    - summary_of.take(&window.query_positions());
                bias = Tensor::cat(&[&bias, &summary_bias.at(&offsets, None)], 3);
                (count, summary_of)
            });
        Plan { tokens, window, bias: pass.share(pass.cast(&bias)), summaries }
    }
}

impl EncoderNetwork for T5Encoder {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> Vec<Tensor> {
        let plans: Rc<[Plan]> = input
            .segments
            .iter()
            .map(|segment| self.plan(segment.tokens as i64, input.ids.device(), pass))
            .collect();
        let embedded = pass.dropout(&input.infuse(embed(&self.tokens, &input.ids)), self.dropout);
        let layers = self.layers.iter().cloned().map(|layer| {
            let plans = plans.clone();
            move |pass: &Pass, states: &Tensor| layer.forward(states, &plans, pass)
        });
        let mut outputs = input.through(embedded, layers, pass);
        if let Some(last) = outputs.last_mut() {
            *last = pass.dropout(&self.final_norm.forward(last), self.dropout);
        }
        outputs
    }
}

/// The attention pattern of one segment.
struct Plan {
    tokens: i64,
    window: Window,
    /// `[blocks, heads, block, span + summaries]`
    bias: Tensor,
    /// How many there are, and the one that each token is summed into.
    summaries: Option<(i64, Tensor)>,
}

struct Layer {
    block: AttentionBlock,
    summary_norm: Option<Norm>,
    feed_forward: FeedForward,
}

impl Layer {
    fn load(scope: &Scope, config: &Config) -> Result<Self> {
        let (first, name) = (scope.at("layer.0"), config.encoder_attention_name());
        let summary_norm = || Norm::load(&first.at(name).at("global_input_layer_norm"), config);
        Ok(Self {
            block: AttentionBlock::load(&first, name, config)?,
            summary_norm: config.has_global_blocks().then(summary_norm).transpose()?,
            feed_forward: FeedForward::load(&scope.at("layer.1"), config)?,
        })
    }

    /// `[tokens, hidden]` to the same.
    fn forward(&self, states: &Tensor, plans: &[Plan], pass: &Pass) -> Tensor {
        self.feed_forward
            .forward(&self.block.finish(states, &self.attend(states, plans, pass), pass), pass)
    }

    fn attend(&self, states: &Tensor, plans: &[Plan], pass: &Pass) -> Tensor {
        let block = &self.block;
        let normed = block.norm.forward(states);
        let lengths: Vec<_> = plans.iter().map(|plan| plan.tokens).collect();
        let queries = block.query.forward(&normed, pass).split_with_sizes(&lengths, 0);
        let mixed = izip!(plans, normed.split_with_sizes(&lengths, 0), queries).map(
            |(plan, mut sources, queries)| {
                if let (Some((count, summary_of)), Some(norm)) =
                    (&plan.summaries, &self.summary_norm)
                {
                    let sums = sources
                        .new_zeros([*count, sources.size()[1]], (Kind::Float, sources.device()))
                        .index_add(0, summary_of, &sources);
                    sources = Tensor::cat(&[sources, norm.forward(&sums)], 0);
                }
                let [keys, values] =
                    [&block.key, &block.value].map(|map| map.forward(&sources, pass));
                plan.window.attend(&block.attention, [&queries, &keys, &values], &plan.bias, pass)
            },
        );
        Tensor::cat(&mixed.collect::<Vec<_>>(), 0)
    }
}
