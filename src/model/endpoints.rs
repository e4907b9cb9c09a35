//! What probes need: the states at both ends of each node, also through `emb` tables of their own.

use tch::Tensor;

use super::{Model, Wanted};
use crate::Seed;
use crate::data::input::ModelInput;
use crate::modules::backbone::EncoderOutput;
use crate::nn::{Pass, indices};

impl Model {
    /// Each `emb` table `[labels + 1, hidden]` with the name of its signal.
    pub(crate) fn tables(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.blueprint.inputs.tables().map(|(signal, _)| signal).zip(&self.tables)
    }

    /// Stops every parameter of the model from getting gradients.
    pub(crate) fn freeze(&self) {
        for (_, tensor) in self.parameters.trainable() {
            drop(tensor.set_requires_grad(false));
        }
    }

    /// A training pass without dropout.
    pub(crate) fn deterministic_pass(&self, checkpointing: bool) -> Pass {
        self.training(Seed(0), checkpointing).without_dropout()
    }

    /// Each node's first and last token state after every layer, `[layers, nodes, 2 * hidden]`.
    pub(crate) fn node_endpoints(&self, input: &ModelInput) -> Tensor {
        self.endpoints(self.infer(input, Wanted::EveryLayer), input)
    }

    /// [`Self::node_endpoints`] with `tables` in place of the model's own.
    pub(crate) fn node_endpoints_with(
        &self,
        tables: &[Tensor],
        input: &ModelInput,
        pass: &Pass,
    ) -> Tensor {
        self.endpoints(self.run_backbone(tables, input, Wanted::EveryLayer, pass), input)
    }

    fn endpoints(&self, output: EncoderOutput, input: &ModelInput) -> Tensor {
        let layers = output.into_layers();
        let ends = indices(
            input.nodes.iter().flat_map(|span| [span.tokens.start, span.tokens.end - 1]),
            self.device,
        );
        let at_ends: Vec<_> = layers.iter().map(|states| states.index_select(0, &ends)).collect();
        Tensor::stack(&at_ends, 0).view([layers.len() as i64, input.nodes.len() as i64, -1])
    }
}
