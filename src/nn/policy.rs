//! Whether and how the parameters of one part of a model are trained.

use tch::Kind;

/// How the tensors under a [`Scope`](super::Scope) are kept and trained. By default they are fp32
/// and train at the recipe's learning rate.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ParameterPolicy {
    /// Pretrained tensors get no gradient. Tensors that may be new, such as adapters, still train.
    pub frozen: bool,
    /// The type in which a frozen [`Linear`](super::Linear) keeps its matrix.
    pub frozen_kind: Kind,
    /// A low-rank update to train beside pretrained linear layers.
    pub adapter: Option<Adapter>,
    /// Multiplies the learning rate. Tensors with equal factors form an optimizer group.
    pub lr_factor: f64,
}

impl Default for ParameterPolicy {
    fn default() -> Self {
        Self { frozen: false, frozen_kind: Kind::Float, adapter: None, lr_factor: 1.0 }
    }
}

/// The settings of LoRA, which adds `alpha / rank · B A dropout(x)` to a linear layer's output.
#[derive(Debug, Clone)]
pub struct Adapter {
    /// The rows of `A` and the columns of `B`.
    pub rank: i64,
    /// Scales the update, after division by `rank`.
    pub alpha: f64,
    /// The dropout rate of the update's input.
    pub dropout: f64,
    /// The layers to adapt, by the last parts of their names, such as `q_proj`.
    pub targets: Vec<String>,
}

#[cfg(test)]
mod tests {
    use tch::{Device, Tensor};
    use tempfile::TempDir;

    use super::*;
    use crate::Seed;
    use crate::nn::{Linear, Loader, Parameters, Pass, Precision, Weights, weights};

    /// The layers `query` and `key`, which both hold `[[1, 2], [3, 4]]`.
    fn layers(policy: ParameterPolicy) -> ([Linear; 2], Parameters) {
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
        let ([query, key], parameters) = layers(ParameterPolicy {
            frozen: true,
            frozen_kind: Kind::BFloat16,
            adapter: Some(adapter),
            ..ParameterPolicy::default()
        });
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
            let (layers, _) = layers(ParameterPolicy { frozen: true, ..Default::default() });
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
