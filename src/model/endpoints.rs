//! What probes need to train `emb` tables of their own through a frozen encoder.

use tch::Tensor;

use super::Model;
use crate::Seed;
use crate::data::input::ModelInput;
use crate::nn::{Pass, indices};

impl Model {
    /// Each `emb` table `[labels + 1, hidden]` with the name of its signal.
    pub(crate) fn tables(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.blueprint.inputs.tables().map(|(signal, _)| signal).zip(&self.tables)
    }

    /// From here on, no parameter of the model gets a gradient.
    pub(crate) fn freeze(&self) {
        for (_, tensor) in self.parameters.all() {
            drop(tensor.set_requires_grad(false));
        }
    }

    /// A pass without dropout that gradients can go back through.
    pub(crate) fn deterministic_pass(&self, checkpointing: bool) -> Pass {
        self.training(Seed(0), checkpointing).without_dropout()
    }

    /// [`Self::node_endpoints`] with `tables` in place of the model's own.
    pub(crate) fn node_endpoints_with(
        &self,
        tables: &[Tensor],
        input: &ModelInput,
        pass: &Pass,
    ) -> Tensor {
        self.endpoints(&self.layer_states_with(tables, input, true, pass), input)
    }

    /// From each layer's states `[tokens, hidden]` to `[layers, nodes, 2 * hidden]`.
    pub(super) fn endpoints(&self, layers: &[Tensor], input: &ModelInput) -> Tensor {
        let ends = indices(
            input.nodes.iter().flat_map(|span| [span.tokens.start, span.tokens.end - 1]),
            self.device,
        );
        let at_ends: Vec<_> = layers.iter().map(|states| states.index_select(0, &ends)).collect();
        Tensor::stack(&at_ends, 0).view([layers.len() as i64, input.nodes.len() as i64, -1])
    }
}
