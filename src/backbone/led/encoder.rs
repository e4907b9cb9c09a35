//! LED's encoder: every token attends to its window and the global tokens, and those to all.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::izip;
use tch::{Device, Kind, Tensor};

use super::config::Config;
use super::layers::{self, Embeddings, FeedForward, Residual, projection};
use crate::Result;
use crate::backbone::{EncoderInput, EncoderNetwork};
use crate::input::Segment;
use crate::nn::attention::{Attention, hiding};
use crate::nn::window::Window;
use crate::nn::{Linear, Pass, Scope, indices};

pub(super) struct LedEncoder {
    embeddings: Embeddings,
    layers: Vec<Rc<Layer>>,
}

impl LedEncoder {
    pub fn load(scope: &Scope, config: &Config, shared: &Tensor) -> Result<Self> {
        let embeddings =
            Embeddings::load(scope, config, shared, config.max_encoder_position_embeddings)?;
        let layer = |(index, radius)| {
            Layer::load(&scope.at("layers").at(index), config, radius).map(Rc::new)
        };
        Ok(Self {
            embeddings,
            layers: config.radii().into_iter().enumerate().map(layer).collect::<Result<_>>()?,
        })
    }
}

impl EncoderNetwork for LedEncoder {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> Vec<Tensor> {
        let device = input.ids.device();
        let positions =
            indices(input.segments.iter().flat_map(|segment| 0..segment.tokens), device);
        let embedded = self
            .embeddings
            .normalise(&input.infuse(self.embeddings.look_up(&input.ids, &positions)), pass);

        let mut plans_by_radius: HashMap<i64, Rc<[Plan]>> = HashMap::new();
        let layers = self.layers.iter().cloned().map(|layer| {
            let plan = |&segment| Plan::new(segment, layer.radius, device, pass);
            let plans = plans_by_radius
                .entry(layer.radius)
                .or_insert_with(|| input.segments.iter().map(plan).collect())
                .clone();
            move |pass: &Pass, states: &Tensor| layer.forward(states, &plans, pass)
        });
        input.through(embedded, layers, pass)
    }
}

/// The attention pattern of one segment.
struct Plan {
    tokens: i64,
    globals: i64,
    window: Window,
    /// `[blocks, 1, block, span + globals]`
    bias: Tensor,
}

impl Plan {
    fn new(segment: Segment, radius: i64, device: Device, pass: &Pass) -> Self {
        let (tokens, globals) = (segment.tokens as i64, segment.globals as i64);
        let window = Window::new(tokens, radius, 0..globals, device);
        let (queries, keys) = (window.query_positions(), window.key_positions());
        // A global token within the window is hidden there, or it would count twice.
        let is_hidden = keys
            .lt_tensor(&(&queries - radius).clamp_min(globals))
            .logical_or(&keys.gt_tensor(&(queries + radius)));
        let bias = pass.cast(&hiding(&is_hidden.constant_pad_nd([0, globals]))).unsqueeze(1);
        Self { tokens, globals, window, bias }
    }
}

struct Layer {
    radius: i64,
    attention: Attention,
    /// Queries, keys and values.
    local: [Linear; 3],
    global: [Linear; 3],
    output: Linear,
    residual: Residual,
    feed_forward: FeedForward,
}

impl Layer {
    fn load(scope: &Scope, config: &Config, radius: i64) -> Result<Self> {
        let load = |name| projection(&scope.at("self_attn.longformer_self_attn"), name, config);
        Ok(Self {
            radius,
            attention: layers::attention(config, config.encoder_attention_heads),
            local: [load("query")?, load("key")?, load("value")?],
            global: [load("query_global")?, load("key_global")?, load("value_global")?],
            output: projection(scope, "self_attn.output", config)?,
            residual: Residual::load(scope, "self_attn_layer_norm", config)?,
            feed_forward: FeedForward::load(scope, config, config.encoder_ffn_dim)?,
        })
    }

    /// `[tokens, hidden]` to the same.
    fn forward(&self, states: &Tensor, plans: &[Plan], pass: &Pass) -> Tensor {
        let attended = self.output.forward(&self.attend(&pass.cast(states), plans, pass), pass);
        self.feed_forward.forward(&self.residual.forward(states, &attended, pass), pass)
    }

    fn attend(&self, states: &Tensor, plans: &[Plan], pass: &Pass) -> Tensor {
        let lengths: Vec<_> = plans.iter().map(|plan| plan.tokens).collect();
        let [queries, keys, values] = self
            .local
            .each_ref()
            .map(|map| map.forward(states, pass).split_with_sizes(&lengths, 0));
        let mut pieces = Vec::new();
        for (plan, states, queries, keys, values) in
            izip!(plans, states.split_with_sizes(&lengths, 0), queries, keys, values)
        {
            if plan.globals > 0 {
                pieces.push(self.attend_globally(&states, plan.globals, pass));
            }
            let local =
                plan.window.attend(&self.attention, [&queries, &keys, &values], &plan.bias, pass);
            pieces.push(local.narrow(0, plan.globals, plan.tokens - plan.globals));
        }
        Tensor::cat(&pieces, 0)
    }

    /// The first `globals` rows of `states` `[tokens, hidden]` attend to all. Returns `[globals, hidden]`.
    fn attend_globally(&self, states: &Tensor, globals: i64, pass: &Pass) -> Tensor {
        let ([query, key, value], attention) = (&self.global, &self.attention);
        let by_head = |rows: Tensor| attention.split_heads(&rows.unsqueeze(0));
        let queries = by_head(query.forward(&states.narrow(0, 0, globals), pass)); // [1, heads, globals, head_size]
        if globals > queries.size()[3] {
            let [keys, values] = [key, value].map(|map| by_head(map.forward(states, pass)));
            return attention.attend(&queries, &keys, &values, None, pass).squeeze_dim(0);
        }
        // With so few queries it is cheaper to fold the key and value maps into them than to project
        // every token. The key's bias moves all scores of a query alike, and so drops out.
        let per_head = |weight: &Tensor| pass.cast(weight).unflatten(0, [attention.heads, -1]);
        let folded = (queries.squeeze_dim(0) * attention.scale).matmul(&per_head(&key.weight)); // [heads, globals, hidden]
        let shares = folded.matmul(&states.tr()).softmax(-1, Kind::Float); // [heads, globals, tokens]
        let shares = pass.cast(&pass.dropout(&shares, attention.dropout));
        let mut mixed = shares.matmul(states).matmul(&per_head(&value.weight).transpose(1, 2)); // [heads, globals, head_size]
        if let Some(bias) = &value.bias {
            mixed += shares.sum_dim_intlist(-1, true, None) * per_head(bias).unsqueeze(1);
        }
        mixed.transpose(0, 1).flatten(1, 2)
    }
}
