//! LoRA (Hu et al., 2022), with its tensors under PEFT's names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::shim::with_backward;
use super::{Init, Pass, Weights};
use crate::Result;
use crate::support::error::require;

/// The names of `A` `[rank, inputs]` and of `B` `[outputs, rank]` below their layer's.
pub(crate) const DOWN: &str = "lora_A.weight";
pub(crate) const UP: &str = "lora_B.weight";

/// With `encoder.learns = "lora"`, a linear layer adds `alpha / rank · B A dropout(x)` to its output.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Adapter {
    /// The rows of `A` and the columns of `B`.
    #[schemars(range(min = 1, max = 4096))]
    pub rank: i64,
    /// Scales the update, after division by `rank`.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub alpha: f64,
    /// The dropout rate of the update's input.
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    pub dropout: f64,
    /// The layers to adapt, by the last parts of their names, such as "q_proj". With none, every
    /// linear layer is adapted but the one that gives token logits.
    pub targets: Vec<String>,
}

impl Default for Adapter {
    fn default() -> Self {
        Self { rank: 16, alpha: 32.0, dropout: 0.0, targets: Vec::new() }
    }
}

impl Adapter {
    pub fn scale(&self) -> f64 {
        self.alpha / self.rank as f64
    }

    /// Whether `target` is the name of `layer`, or its last parts.
    pub fn names(target: &str, layer: &str) -> bool {
        layer.strip_suffix(target).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    pub(super) fn adapts(&self, layer: &str) -> bool {
        self.targets.is_empty() || self.targets.iter().any(|target| Self::names(target, layer))
    }
}

/// Computes a layer's input `[rows, inputs]` again, from tensors that are kept anyway.
pub(super) type Remake = Box<dyn Fn() -> Tensor + Send>;

/// One layer's update. It is never merged for computing, since bf16 and int8 would round it away.
pub(super) struct LowRank {
    down: Tensor,
    up: Tensor,
    scale: f64,
    dropout: f64,
}

impl LowRank {
    /// `load` gives a tensor by its name, shape and first values.
    pub fn new(
        adapter: &Adapter,
        [inputs, outputs]: [i64; 2],
        load: impl Fn(&str, &[i64], Init) -> Result<Tensor>,
    ) -> Result<Self> {
        Ok(Self {
            down: load(DOWN, &[adapter.rank, inputs], Init::linear(inputs))?,
            // Training starts from the pretrained function.
            up: load(UP, &[outputs, adapter.rank], Init::Constant(0.0))?,
            scale: adapter.scale(),
            dropout: adapter.dropout,
        })
    }

    /// Adds the update for `input` `[rows, inputs]` to `output` `[rows, outputs]`. With `remake`,
    /// the backward pass does not keep `input`.
    pub fn add(&self, output: &mut Tensor, input: &Tensor, remake: Option<Remake>, pass: &Pass) {
        let [down, up] = [&self.down, &self.up].map(|matrix| pass.cast_weight(matrix));
        let low = match remake.filter(|_| self.dropout == 0.0) {
            Some(remake) => {
                let map = down.detach();
                let backward =
                    move |grad: &Tensor| vec![grad.matmul(&map), grad.tr().matmul(&remake())];
                with_backward(&[input, &down], || input.matmul(&down.tr()), backward)
            }
            None => pass.dropout(input, self.dropout).matmul(&down.tr()),
        };
        drop(output.addmm_(&(low * self.scale), &up.tr()));
    }
}

/// Adds each adapter in `weights` to its layer's matrix, times `scale` of its rank, and removes it.
pub(crate) fn merge_adapters(weights: &mut Weights, scale: impl Fn(i64) -> f64) -> Result<()> {
    for name in weights.names() {
        let Some(layer) = name.strip_suffix(DOWN) else { continue };
        let (matrix, up_name) = (format!("{layer}weight"), format!("{layer}{UP}"));
        let (down, up) = (weights.get(&name)?, weights.get(&up_name)?);
        require!(
            down.dim() == 2 && up.dim() == 2 && up.size()[1] == down.size()[0],
            "{}: `{name}` and `{up_name}` do not multiply",
            weights.file()
        );
        let up = up * scale(down.size()[0]);
        weights.derive(&matrix, &matrix, move |matrix| {
            let (shape, own) = ([up.size()[0], down.size()[1]], matrix.size());
            require!(own == shape, "its shape is {own:?}, but its adapter's is {shape:?}");
            Ok(matrix.addmm(&up, &down))
        });
        [name, up_name].iter().for_each(|name| weights.remove(name));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind};
    use tempfile::TempDir;

    use super::*;
    use crate::Seed;
    use crate::nn::{Linear, Loader, Parameters, Policy, Precision, weights};

    /// The layers `query` and `key`, which both hold `[[1, 2], [3, 4]]`.
    fn layers(policy: Policy) -> ([Linear; 2], Parameters) {
        let (folder, names) = (TempDir::new().unwrap(), ["query", "key"]);
        let file = folder.path().join("model.safetensors");
        let matrix = || Tensor::from_slice2(&[[1f32, 2.0], [3.0, 4.0]]);
        weights::save(&file, &names.map(|name| (format!("{name}.weight"), matrix())), None)
            .unwrap();
        let loader = Loader::new(Weights::open(&file).unwrap(), Device::Cpu, Some(Seed(0)));
        let scope = loader.root().with(policy);
        let layers = names.map(|name| Linear::load(&scope.at(name), 2, 2, false).unwrap());
        (layers, loader.finish().0)
    }

    fn values(tensor: &Tensor) -> Vec<f32> {
        Vec::try_from(tensor.flatten(0, -1)).unwrap()
    }

    #[test]
    fn an_adapter_trains_beside_the_frozen_layer_that_it_targets() {
        let adapter = Adapter { rank: 1, alpha: 2.0, dropout: 0.0, targets: vec!["query".into()] };
        let ([query, key], parameters) =
            layers(Policy { frozen: true, adapter: Some(adapter), ..Policy::default() });
        let (names, tensors): (Vec<_>, Vec<_>) = parameters.trainable().into_iter().unzip();
        assert_eq!(names, ["query.lora_A.weight", "query.lora_B.weight"]);
        assert_eq!(parameters.all()[0].1.kind(), Kind::BFloat16);
        assert!(query.unadapted().is_none() && key.unadapted().is_some());

        let (input, pass) =
            (Tensor::from_slice2(&[[1f32, 1.0]]), Pass::evaluation(Precision::Fp32));
        assert_eq!(values(&query.forward(&input, &pass)), [3.0, 7.0]);
        tensors[0].detach().copy_(&Tensor::from_slice2(&[[1f32, 2.0]]));
        tensors[1].detach().copy_(&Tensor::from_slice2(&[[1f32], [-1.0]]));
        // A x = 3, so the update is 2 · [3, -3].
        let output = query.forward(&input, &pass);
        assert_eq!(values(&output), [9.0, 1.0]);
        output.sum(None).backward();
        assert_eq!(values(&tensors[1].grad()), [6.0, 6.0]);
    }

    #[test]
    fn checkpointing_passes_gradients_through_frozen_layers_and_stops_at_constants() {
        for input_learns in [false, true] {
            let (layers, _) = layers(Policy { frozen: true, ..Default::default() });
            let pass = Pass::training(Precision::Fp32, Seed(0), true);
            let input = Tensor::from_slice2(&[[1f32, 0.0]]).set_requires_grad(input_learns);
            let states = layers.into_iter().fold(input.shallow_clone(), |states, layer| {
                pass.checkpoint(&states, move |pass, states| layer.forward(states, pass))
            });
            let head = Tensor::from_slice(&[1f32, 1.0]).set_requires_grad(true);
            pass.backward((states * &head).sum(None));
            // The matrix squared is [[7, 10], [15, 22]].
            assert_eq!(values(&head.grad()), [7.0, 15.0]);
            let gradient = input.grad().defined().then(|| values(&input.grad()));
            assert_eq!(gradient, input_learns.then(|| vec![22.0, 32.0]));
        }
    }
}
