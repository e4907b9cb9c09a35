//! LED's encoder. A token attends to its window and to the global tokens, which attend to all.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use itertools::{Itertools, izip};
use tch::{Kind, Tensor};

use super::config::Config;
use super::layers::{self, Embeddings, FeedForward, Residual, projection};
use crate::Result;
use crate::data::input::segment_rows;
use crate::modules::backbone::{Backbone, EncoderInput, EncoderOutput};
use crate::nn::attention::Attention;
use crate::nn::device::wants_batches;
use crate::nn::pattern::{Block, Pattern, Rows, WindowedSegment};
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

impl Backbone for LedEncoder {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        let embeddings = &self.embeddings;
        let embedded = embeddings
            .normalise(&input.infuse(embeddings.look_up(&input.ids, &input.positions())), pass);

        let globals = Rc::new(Globals::new(input, pass));
        let mut windows = HashMap::new();
        let layers = self.layers.iter().cloned().map(|layer| {
            let new = || Rc::new(window(input, &layer, pass));
            let window = windows.entry(layer.radius).or_insert_with(new).clone();
            let globals = globals.clone();
            move |pass: &Pass, states: &Tensor| layer.forward(states, &window, &globals, pass)
        });
        input.through(embedded, layers, pass)
    }
}

/// The rows of each segment, and those of its global tokens.
fn segments(input: &EncoderInput) -> Vec<(Range<i64>, Range<i64>)> {
    izip!(segment_rows(input.segments), input.segments)
        .map(|(rows, segment)| (rows.clone(), rows.start..rows.start + segment.globals as i64))
        .collect()
}

/// The attention pattern of the tokens that are not global, or `None` if all are global.
fn window(input: &EncoderInput, layer: &Layer, pass: &Pass) -> Option<Pattern> {
    let segments = segments(input)
        .into_iter()
        .map(|(rows, globals)| WindowedSegment { tokens: globals.end..rows.end, shared: globals })
        .filter(|segment| !segment.tokens.is_empty())
        .collect_vec();
    (!segments.is_empty()).then(|| {
        Pattern::windows(&segments, layer.radius, layer.head_size, input.ids.device(), pass)
    })
}

/// What the global tokens attend to.
struct Globals {
    /// A block for each segment that has global tokens, with all the segment's rows as its keys.
    blocks: Vec<Block>,
    /// `blocks` as one pattern, on a device where taking the segments in turn would be slow.
    at_once: Option<Pattern>,
    /// Attention outputs the global tokens first. This gives each token's row in that output, or is
    /// `None` if the order is already right.
    places: Option<Tensor>,
}

impl Globals {
    fn new(input: &EncoderInput, pass: &Pass) -> Self {
        let (segments, device) = (segments(input), input.ids.device());
        let blocks = segments
            .iter()
            .filter(|(_, globals)| !globals.is_empty())
            .map(|(rows, globals)| Block {
                queries: globals.clone(),
                near: rows.clone(),
                shared: 0..0,
            })
            .collect_vec();
        let no_bias = |rows: &Rows| {
            (&rows.near - &rows.queries).to_kind(Kind::Float).zeros_like().unsqueeze(1)
        };
        let at_once = (wants_batches(device) && blocks.len() > 1)
            .then(|| Pattern::new(blocks.clone(), no_bias, device, pass));
        let mut global_places = 0..;
        let mut other_places =
            input.segments.iter().map(|segment| segment.globals).sum::<usize>()..;
        let mut places = Vec::new();
        for segment in input.segments {
            places.extend(global_places.by_ref().take(segment.globals));
            places.extend(other_places.by_ref().take(segment.tokens - segment.globals));
        }
        Self { blocks, at_once, places: (!places.is_sorted()).then(|| indices(places, device)) }
    }
}

struct Layer {
    radius: i64,
    head_size: i64,
    attention: Attention,
    /// Queries, keys and values.
    local: [Linear; 3],
    global: [Linear; 3],
    output: Linear,
    residual: Residual,
    feed_forward: FeedForward,
    layer_drop: f64,
}

impl Layer {
    fn load(scope: &Scope, config: &Config, radius: i64) -> Result<Self> {
        let load = |name| projection(&scope.at("self_attn.longformer_self_attn"), name, config);
        Ok(Self {
            radius,
            head_size: config.d_model / config.encoder_attention_heads,
            attention: layers::attention(config, config.encoder_attention_heads),
            local: [load("query")?, load("key")?, load("value")?],
            global: [load("query_global")?, load("key_global")?, load("value_global")?],
            output: projection(scope, "self_attn.output", config)?,
            residual: Residual::load(scope, "self_attn_layer_norm", config)?,
            feed_forward: FeedForward::load(scope, config, config.encoder_ffn_dim)?,
            layer_drop: config.encoder_layerdrop,
        })
    }

    /// `[tokens, hidden]` to the same.
    fn forward(
        &self,
        states: &Tensor,
        window: &Option<Pattern>,
        globals: &Globals,
        pass: &Pass,
    ) -> Tensor {
        let mixed = self.attend(&pass.cast(states), window, globals, pass);
        let output = pass.by_rows([states, &mixed], |[states, mixed]| {
            let attended = self.output.forward_then(mixed, self.residual.around(states), pass);
            self.feed_forward.forward(&attended, pass)
        });
        layers::layer_drop(states, output, self.layer_drop, pass)
    }

    fn attend(
        &self,
        states: &Tensor,
        window: &Option<Pattern>,
        globals: &Globals,
        pass: &Pass,
    ) -> Tensor {
        let through = |pattern: &Pattern, maps: &[Linear; 3]| {
            let tables = maps.each_ref().map(|map| map.forward(states, pass));
            pattern.attend(self.attention, tables.each_ref(), pass)
        };
        let alone = |block: &Block| {
            let [query, key, value] = &self.global;
            let [few, all] =
                [&block.queries, &block.near].map(|rows| states.slice(0, rows.start, rows.end, 1));
            self.attention.attend_to_all(&query.forward(&few, pass), &all, [key, value], pass)
        };
        let mut pieces = match &globals.at_once {
            Some(pattern) => vec![through(pattern, &self.global)],
            None => globals.blocks.iter().map(alone).collect(),
        };
        pieces.extend(window.iter().map(|window| through(window, &self.local)));
        let mixed = Tensor::cat(&pieces, 0);
        match &globals.places {
            Some(places) => mixed.index_select(0, places),
            None => mixed,
        }
    }
}
