//! The decoder of an encoder-decoder model, apart from the layers that each family brings.

use std::rc::Rc;

use tch::Tensor;

use super::{Backbone, Decoding, EncoderInput, EncoderOutput, Prompt};
use crate::Result;
use crate::nn::attention::{LayerCache, decoder_offsets};
use crate::nn::{Linear, Pass};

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

pub(super) struct EncoderDecoder<E, L> {
    pub encoder: Box<dyn Backbone>,
    pub ends: E,
    pub layers: Vec<Rc<L>>,
    pub head: Linear,
    /// Multiplies the states before the head.
    pub output_scale: f64,
}

impl<E, L> EncoderDecoder<E, L> {
    fn logits(&self, states: &Tensor, pass: &Pass) -> Tensor {
        self.head.logits(&(states * self.output_scale), pass)
    }
}

impl<E: DecoderEnds, L: DecoderLayer> Backbone for EncoderDecoder<E, L> {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        self.encoder.encode(input, pass)
    }

    fn target_logits(&self, prompt: &Prompt, ids: &Tensor, pass: &Pass) -> Result<Tensor> {
        Ok(self.logits(&self.decoder_states(prompt, ids, pass)?, pass))
    }

    fn decoder_states(&self, prompt: &Prompt, ids: &Tensor, pass: &Pass) -> Result<Tensor> {
        let bias = self.ends.bias(&decoder_offsets(0, ids.size()[0], ids.device()));
        let bias = pass.share(pass.cast(&bias));
        let mut states = self.ends.embed(&ids.unsqueeze(0), 0, pass);
        for layer in &self.layers {
            let (layer, bias, memory) =
                (layer.clone(), bias.shallow_clone(), prompt.memory.shallow_clone());
            states = pass.checkpoint(&states, move |pass, states| {
                layer.forward(states, &bias, &memory, &mut LayerCache::default(), pass)
            });
        }
        Ok(self.ends.finish(states, pass).squeeze_dim(0))
    }

    fn start<'a>(&'a self, prompt: &'a Prompt, pass: &'a Pass) -> Result<Box<dyn Decoding + 'a>> {
        let caches = self.layers.iter().map(|_| LayerCache::for_steps()).collect();
        Ok(Box::new(Stepper { stack: self, memory: &prompt.memory, pass, caches, past: 0 }))
    }
}

struct Stepper<'a, E, L> {
    stack: &'a EncoderDecoder<E, L>,
    memory: &'a Tensor,
    pass: &'a Pass,
    caches: Vec<LayerCache>,
    past: i64,
}

impl<E: DecoderEnds, L: DecoderLayer> Decoding for Stepper<'_, E, L> {
    fn step(&mut self, ids: &Tensor, parents: &Tensor) -> Tensor {
        let (stack, pass) = (self.stack, self.pass);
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
