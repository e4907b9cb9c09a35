//! Encoding a task's inputs once, where training leaves the encoder as it is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::HumanBytes;
use serde_json::json;

use super::base_model::BaseModel;
use crate::data::dataset::Split;
use crate::data::input::Inputs;
use crate::model::{Model, Purpose};
use crate::support::error::require;
use crate::support::progress::{self, Progress, note};
use crate::support::wording::count;
use crate::support::{cache, interrupt, ranks};
use crate::{Result, Seed};

impl BaseModel<'_> {
    /// Refuses `train` for a frozen encoder without graph modules whose heads have no weights.
    pub fn check_heads_can_learn(&self) -> Result<()> {
        let spec = &self.blueprint.spec;
        let trains = self.context.settings.shared.train.is_some();
        if !trains || !spec.is_frozen() || !spec.graph.is_empty() {
            return Ok(());
        }
        let build = || self.blueprint.build(Purpose::Task(Seed(0)), self.device, self.registry);
        self.check_can_learn(&progress::quietly(build)?)
    }

    /// Refuses `train` for a model in which no weight trains.
    pub fn check_can_learn(&self, model: &Model) -> Result<()> {
        let name = self.context.name;
        require!(
            self.context.settings.shared.train.is_none() || model.parameters().count() > 0,
            "task `{name}` has nothing to train: `encoder.learns` is \"nothing\", and its heads have no weights of their own; set `tasks.{name}.train = false`, or `encoder.learns = \"all\"`"
        );
        Ok(())
    }

    /// Lets `model` use the cache of states if its encoder is frozen, and returns the cache's
    /// entry. A task that trains nothing uses the cache too, unless that would mean writing every
    /// token's state to read it once.
    pub fn share_states(&self, model: &mut Model) -> Result<Option<PathBuf>> {
        let task = &self.context.settings.shared;
        let trains = task.train.is_some() || task.pretrain.is_some();
        if !model.spec().is_frozen() && (trains || model.reads_every_token) {
            return Ok(None);
        }
        model.cache_outputs(&self.identity.states_key(self.context.recipe, self.registry)?)
    }

    /// Encodes those of `inputs` that the run will read and the cache lacks, if `model` uses the
    /// cache. Returns the lines for the log.
    pub fn encode(&self, model: &mut Model, inputs: &BTreeMap<Split, Inputs>) -> Result<String> {
        let Some(entry) = self.share_states(model)? else { return Ok(String::new()) };
        let trains = self.context.settings.shared.train.is_some();
        let read = inputs.iter().filter(|(split, _)| trains || **split != Split::Train);
        let read: Vec<_> = read.map(|(_, inputs)| inputs).collect();
        fill(model, &read, &entry, &self.context.title())
    }
}

/// Each rank encodes its share into the cache.
fn fill(model: &Model, splits: &[&Inputs], entry: &Path, about: &str) -> Result<String> {
    let (mut missing, mut all, mut total, mut bytes) = (Vec::new(), 0, 0, 0);
    for inputs in splits {
        for index in ranks::share(0..inputs.iter().len(), |index| inputs.tokens(index)) {
            let input = inputs.get(index);
            all += 1;
            if let Some(output) = model.cached_output(&input).filter(|output| !output.exists()) {
                missing.push((inputs, index));
                (total, bytes) = (total + input.ids.len(), bytes + output.bytes());
            }
        }
    }
    let sum = |own: usize| ranks::gather(own).map(|all| all.iter().sum::<usize>());
    let (all, all_missing, all_tokens, bytes) =
        (sum(all)?, sum(missing.len())?, sum(total)?, sum(bytes)?);
    if all_missing == 0 {
        note(format!("encode: the cache has the states of all {}", count(all, "input")));
    } else {
        note(format!(
            "encode: {} of {}, {}, for about {} of cached states",
            all_missing,
            count(all, "input"),
            count(all_tokens, "token"),
            HumanBytes(bytes as u64)
        ));
        drop(cache::extend(entry, about)?);
    }
    let progress = (total > 0).then(|| Progress::counting("encode", 0, total));
    let (started, mut encoded, mut tokens, mut done) = (Instant::now(), 0, 0, 0);
    // The first round skips what other processes are encoding, so that they divide the work.
    for waits in [false, true] {
        for (inputs, index) in std::mem::take(&mut missing) {
            interrupt::check()?;
            let input = inputs.get(index);
            let Some(output) = model.cached_output(&input) else { continue };
            if output.provide(waits)? {
                (encoded, tokens) = (encoded + 1, tokens + input.ids.len());
            } else if !output.exists() {
                missing.push((inputs, index));
                continue;
            }
            done += input.ids.len() as u64;
            let speed = format!("{:.0} tokens/s", tokens as f64 / started.elapsed().as_secs_f64());
            progress.iter().for_each(|progress| progress.update(done, &speed));
        }
    }
    let (encoded, tokens) = (sum(encoded)?, sum(tokens)?);
    let seconds = started.elapsed().as_secs_f64();
    let line =
        json!({ "stage": "encode", "inputs": encoded, "tokens": tokens, "seconds": seconds });
    Ok(format!("{line}\n"))
}
