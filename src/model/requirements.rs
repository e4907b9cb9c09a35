//! What a recipe asks of a checkpoint, which shows only once that is open.

use itertools::Itertools;

use super::{HeadSpec, ModelSpec, is_task_parameter};
use crate::modules::backbone::BackboneInfo;
use crate::nn::{Adapter, DOWN, Parameters};
use crate::support::error::{bad_input, require};
use crate::support::wording::suggest;
use crate::{Registry, Result};

/// Fails if one of the adapter's targets names no layer.
pub(super) fn require_targets(adapter: &Adapter, parameters: &Parameters) -> Result<()> {
    let all = parameters.all();
    let layers = |ending: &str| {
        let of_backbone =
            all.iter().filter(|(name, tensor)| tensor.dim() == 2 && !is_task_parameter(name));
        of_backbone
            .filter_map(|(name, _)| name.strip_suffix(ending)?.strip_suffix('.'))
            .collect_vec()
    };
    let adapted = layers(DOWN);
    for target in &adapter.targets {
        if !adapted.iter().any(|layer| Adapter::names(target, layer)) {
            let names = layers("weight").into_iter().filter_map(|it| it.rsplit('.').next());
            let is_linear =
                |name: &&str| !regex::regex!("^lora_|embed|shared|lm_head").is_match(name);
            let names = names.filter(is_linear).filter(|name| name != target).unique();
            let help = suggest(target, names);
            return Err(bad_input!(
                "`lora.targets` has `{target}`, which is no layer that takes an adapter; {help}"
            ));
        }
    }
    require!(
        !adapted.is_empty(),
        "`encoder.learns` is \"lora\", but the encoder has no pretrained linear layer"
    );
    Ok(())
}

/// Fails if the model reads one of the states of its `family` that this checkpoint does not give.
pub(super) fn require_states(
    spec: &ModelSpec,
    family: &[String],
    info: &BackboneInfo,
    registry: &Registry,
) -> Result<()> {
    let mut readers = Vec::new();
    for (name, HeadSpec { head, .. }) in &spec.heads {
        readers.push((format!("the head `{name}`"), registry.heads.build(head)?.reads()));
    }
    for (name, module) in &spec.graph {
        let reads = registry.graph_modules.build(module)?.reads();
        readers.push((format!("the graph module `{name}`"), reads));
    }
    for state in family.iter().filter(|state| !info.states.contains_key(*state)) {
        for (reader, reads) in &readers {
            require!(
                !reads.contains(state),
                "{reader} reads the state `{state}`, but the checkpoint has no head that gives it; `architectures` in `config.json` must name a class with that head, as a cross-encoder's does"
            );
        }
    }
    Ok(())
}
