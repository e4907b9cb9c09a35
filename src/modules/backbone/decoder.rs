//! Decoders, and the part of running one that all families share.

use std::rc::Rc;

use tch::{Kind, Tensor};

use crate::nn::attention::{LayerCache, decoder_offsets};
use crate::nn::{Linear, Pass};

/// Writes text while attending to `memory`: `[rows, hidden]`, the encoder's output.
pub trait Decoder {
    /// The final states `[length, hidden]` for given inputs `ids` `[length]`.
    fn states(&self, ids: &Tensor, memory: &Tensor, pass: &Pass) -> Tensor;

    /// `[rows, hidden]` to fp32 `[rows, vocabulary]`.
    fn logits(&self, states: &Tensor, pass: &Pass) -> Tensor;

    /// Begins to decode token by token.
    fn start<'a>(&'a self, memory: &'a Tensor, pass: &'a Pass) -> Box<dyn Decoding + 'a>;
}

/// A decoder in the middle of several sequences, all about the same memory.
pub trait Decoding {
    /// Appends `ids[i]` to the sequence that was number `parents[i]` in the last step. Both are
    /// `[beams]`. Returns the logits of the next tokens, `[beams, vocabulary]`.
    fn step(&mut self, ids: &Tensor, parents: &Tensor) -> Tensor;
}

/// What a family's decoder does before and after its layers.
pub(super) trait DecoderEnds {
    /// `[beams, new]` ids, the first at position `past`, to `[beams, new, hidden]`.
    fn embed(&self, ids: &Tensor, past: i64, pass: &Pass) -> Tensor;

    /// The self-attention bias `[1, heads or 1, new, all]` for key minus query positions `[new, all]`.
    fn bias(&self, offsets: &Tensor) -> Tensor;

    /// From the last layer's output to the final states.
    fn finish(&self, states: Tensor, _pass: &Pass) -> Tensor {
        states
    }
}

pub(super) trait DecoderLayer: 'static {
    /// `[beams, new, hidden]` to the same.
    fn forward(
        &self,
        states: &Tensor,
        bias: &Tensor,
        memory: &Tensor,
        cache: &mut LayerCache,
        pass: &Pass,
    ) -> Tensor;
}

pub(super) struct DecoderStack<E, L> {
    pub ends: E,
    pub layers: Vec<Rc<L>>,
    pub head: Linear,
    /// Multiplies the states before the head.
    pub output_scale: f64,
}

impl<E: DecoderEnds, L: DecoderLayer> Decoder for DecoderStack<E, L> {
    fn states(&self, ids: &Tensor, memory: &Tensor, pass: &Pass) -> Tensor {
        let bias = self.ends.bias(&decoder_offsets(0, ids.size()[0], ids.device()));
        let bias = pass.share(pass.cast(&bias));
        let mut states = self.ends.embed(&ids.unsqueeze(0), 0, pass);
        for layer in &self.layers {
            let (layer, bias, memory) =
                (layer.clone(), bias.shallow_clone(), memory.shallow_clone());
            states = pass.checkpoint(&states, move |pass, states| {
                layer.forward(states, &bias, &memory, &mut LayerCache::default(), pass)
            });
        }
        self.ends.finish(states, pass).squeeze_dim(0)
    }

    fn logits(&self, states: &Tensor, pass: &Pass) -> Tensor {
        self.head.forward(&(states * self.output_scale), pass).to_kind(Kind::Float)
    }

    fn start<'a>(&'a self, memory: &'a Tensor, pass: &'a Pass) -> Box<dyn Decoding + 'a> {
        let caches = self.layers.iter().map(|_| LayerCache::for_steps()).collect();
        Box::new(Stepper { stack: self, memory, pass: pass.for_decoding(), caches, past: 0 })
    }
}

struct Stepper<'a, E, L> {
    stack: &'a DecoderStack<E, L>,
    memory: &'a Tensor,
    pass: Pass,
    caches: Vec<LayerCache>,
    past: i64,
}

impl<E: DecoderEnds, L: DecoderLayer> Decoding for Stepper<'_, E, L> {
    fn step(&mut self, ids: &Tensor, parents: &Tensor) -> Tensor {
        let (stack, pass) = (self.stack, &self.pass);
        let bias = stack.ends.bias(&decoder_offsets(self.past, 1, ids.device()));
        let mut states = stack.ends.embed(&ids.unsqueeze(1), self.past, pass);
        for (layer, cache) in stack.layers.iter().zip(&mut self.caches) {
            cache.reorder(parents);
            states = layer.forward(&states, &bias, self.memory, cache, pass);
        }
        self.past += 1;
        stack.logits(&stack.ends.finish(states, pass).squeeze_dim(1), pass)
    }
}
