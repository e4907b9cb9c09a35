//! Checks that hold for any sound model: gradients arrive, inputs do not affect each other, and
//! saving loses nothing.

use anyhow::{Context, ensure};
use tch::Tensor;

use super::{Model, Sample, is_task_parameter};
use crate::{DeviceChoice, ModelInput, Registry, Result, Seed};

/// Allows for floating-point sums in another order.
const TOLERANCE: f64 = 1e-4;

/// Fails with the first property that `model` lacks on two different samples.
pub(crate) fn check(
    model: &Model,
    sample: &Sample,
    other: &Sample,
    registry: &Registry,
) -> Result<()> {
    inputs_stay_apart(model, sample, other)?;
    gradients_arrive(model, sample)?;
    reloading_keeps_outputs(model, sample, registry)
}

fn is_close(one: &Tensor, other: &Tensor) -> bool {
    one.size() == other.size() && one.allclose(other, TOLERANCE, TOLERANCE, false)
}

fn inputs_stay_apart(model: &Model, sample: &Sample, other: &Sample) -> Result<()> {
    let before = model.loss(sample)?;
    model.loss(other)?;
    ensure!(model.loss(sample)? == before, "an example's loss changes after another example");

    let (first, second) = (&other.input, &sample.input);
    let both = ModelInput::packed([first, second]);
    let alone = Tensor::cat(&[model.encode(first), model.encode(second)], 0);
    ensure!(is_close(&model.encode(&both), &alone), "a segment's states change beside another");
    Ok(())
}

fn gradients_arrive(model: &Model, sample: &Sample) -> Result<()> {
    let [plain, recomputed] = [false, true].map(|checkpointing| -> Result<Vec<_>> {
        let pass = model.training(Seed(0), checkpointing);
        let loss = model.learn_together(std::slice::from_ref(sample), 1.0, pass)?;
        ensure!(loss.is_some(), "no head gives a loss");
        let require = |(name, gradient): (String, Option<Tensor>)| {
            let gradient = gradient.with_context(|| format!("no gradient reaches `{name}`"))?;
            Ok((name, gradient))
        };
        // A head that reads only the decoder's states leaves the output layer unused.
        let (all, names) =
            (model.parameters().take_gradients(), model.blueprint.checkpoint.tensor_names);
        all.filter(|(name, _)| !names.is_output_layer(name)).map(require).collect()
    });
    for ((name, gradient), (_, again)) in plain?.iter().zip(&recomputed?) {
        let size = gradient.abs().max().double_value(&[]);
        // A zero gradient is allowed in the backbone, and for biases, since softmax ignores a shift.
        let may_be_zero = !is_task_parameter(name) || name.ends_with("bias");
        ensure!(size > 0.0 || (size == 0.0 && may_be_zero), "the gradient of `{name}` is {size}");
        ensure!(
            is_close(again, gradient),
            "activation checkpointing changes the gradient of `{name}`"
        );
    }
    Ok(())
}

fn reloading_keeps_outputs(model: &Model, sample: &Sample, registry: &Registry) -> Result<()> {
    let scratch = tempfile::TempDir::new()?;
    let folder = scratch.path().join("model");
    model.save(&folder, serde_json::Value::Null, registry)?;
    let reloaded = Model::open(&folder, DeviceChoice::Cpu, registry)?;
    let outputs = |model: &Model| -> Result<_> {
        Ok((model.loss(sample)?, model.predict(sample.document, &sample.input)?))
    };
    ensure!(
        outputs(&reloaded)? == outputs(model)?,
        "the saved model gives other outputs; make every tensor through the `Scope`"
    );
    Ok(())
}
