//! T5's encoder, with full, local or transient-global attention.

use std::rc::Rc;

use tch::{Kind, Tensor};

use super::config::Config;
use super::layers::{AttentionBlock, FeedForward, RelativeBias, norm};
use crate::Result;
use crate::data::input::segment_rows;
use crate::modules::backbone::{Backbone, EncoderInput, EncoderOutput};
use crate::nn::pattern::{OffsetBias, Pattern, WindowedSegment, Windows};
use crate::nn::{Pass, RmsNorm, Scope, embed_tokens, indices};

pub(super) struct T5Encoder {
    tokens: Tensor,
    /// `None` is full attention.
    radius: Option<i64>,
    head_size: i64,
    bias: RelativeBias,
    /// For transient-global attention: the tokens per block summary, and the summaries' bias.
    summaries: Option<(i64, RelativeBias)>,
    layers: Vec<Rc<Layer>>,
    final_norm: RmsNorm,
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
            head_size: config.d_kv,
            bias: bias("relative_attention_bias")?,
            summaries: summary_bias.map(|bias| (config.global_block_size, bias)),
            layers: (0..config.num_layers).map(layer).collect::<Result<_>>()?,
            final_norm: norm(&scope.at("final_layer_norm"), config)?,
            dropout: config.dropout_rate,
        })
    }

    fn plan(&self, input: &EncoderInput, pass: &Pass) -> Plan {
        let (tokens, device) = (input.ids.size()[0], input.ids.device());
        let radius = self.radius.unwrap_or(tokens);
        // Summaries follow the tokens in the table of keys. Summary 0 belongs to no segment: it
        // collects the tokens of segments shorter than a block, and nothing attends to it.
        let (mut segments, mut summary_of, mut count) = (Vec::new(), Vec::new(), 1);
        for rows in segment_rows(input.segments) {
            let (first, length) = (count, rows.end - rows.start);
            if let Some((size, _)) = self.summaries {
                // Only whole blocks get a summary. Tokens left over join the last one.
                count += length / size;
                let of = |token: i64| {
                    if count > first { (first + token / size).min(count - 1) } else { 0 }
                };
                summary_of.extend((0..length).map(of));
            }
            segments.push(WindowedSegment { tokens: rows, shared: tokens + first..tokens + count });
        }
        let summary_of = indices(summary_of, device);
        let near_bias = |offsets: &Tensor| self.bias.at(offsets, None);
        let shared_bias =
            self.summaries.as_ref().map(|(size, bias)| (*size, |at: &Tensor| bias.at(at, None)));
        let windows = Windows {
            near_bias: Some(&near_bias),
            shared_bias: shared_bias.as_ref().map(|(size, bias)| (*size, bias as OffsetBias)),
            ..Windows::new(&segments, radius)
        };
        Plan {
            pattern: Pattern::of_windows(&windows, self.head_size, device, pass),
            summaries: (count > 1).then_some((count, summary_of)),
        }
    }
}

impl Backbone for T5Encoder {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        let plan = Rc::new(self.plan(input, pass));
        let embedded =
            pass.dropout(&input.infuse(embed_tokens(&self.tokens, &input.ids)), self.dropout);
        let layers = self.layers.iter().cloned().map(|layer| {
            let plan = plan.clone();
            move |pass: &Pass, states: &Tensor| layer.forward(states, &plan, pass)
        });
        let mut output = input.through(embedded, layers, pass);
        output.tokens = pass.dropout(&self.final_norm.forward(&output.tokens), self.dropout);
        output
    }
}

/// What the tokens attend to.
struct Plan {
    pattern: Pattern,
    /// The number of summaries, and for each token the summary that it is added to.
    summaries: Option<(i64, Tensor)>,
}

struct Layer {
    block: AttentionBlock,
    summary_norm: Option<RmsNorm>,
    feed_forward: FeedForward,
}

impl Layer {
    fn load(scope: &Scope, config: &Config) -> Result<Self> {
        let (first, name) = (scope.at("layer.0"), config.encoder_attention_name());
        let summary_norm = || norm(&first.at(name).at("global_input_layer_norm"), config);
        Ok(Self {
            block: AttentionBlock::load(&first, name, config)?,
            summary_norm: config.has_global_blocks().then(summary_norm).transpose()?,
            feed_forward: FeedForward::load(&scope.at("layer.1"), config)?,
        })
    }

    /// `[tokens, hidden]` to the same.
    fn forward(&self, states: &Tensor, plan: &Plan, pass: &Pass) -> Tensor {
        pass.by_rows([states, &self.attend(states, plan, pass)], |[states, mixed]| {
            self.feed_forward.forward(&self.block.finish(states, mixed, pass), pass)
        })
    }

    fn attend(&self, states: &Tensor, plan: &Plan, pass: &Pass) -> Tensor {
        let block = &self.block;
        let sources = match (&plan.summaries, &self.summary_norm) {
            (Some((count, summary_of)), Some(norm)) => {
                let normed = block.norm.operand(states, &pass.in_fp32());
                let sums = normed
                    .new_zeros([*count, normed.size()[1]], (Kind::Float, normed.device()))
                    .index_add(0, summary_of, &normed);
                Tensor::cat(&[pass.cast(&normed), norm.operand(&sums, pass)], 0)
            }
            _ => block.norm.operand(states, pass),
        };
        let queries = block.query.forward(&sources.narrow(0, 0, states.size()[0]), pass);
        let [keys, values] = [&block.key, &block.value].map(|map| map.forward(&sources, pass));
        plan.pattern.attend(block.attention, [&queries, &keys, &values], pass)
    }
}
