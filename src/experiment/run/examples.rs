//! Reading again the examples that a finished run has scored.

use std::collections::HashMap;

use super::folder::RunFolder;
use super::manifest::Manifest;
use crate::data::dataset::{self, Data, Example, Split};
use crate::support::error::{Blame, bad_input};
use crate::support::progress::quietly;
use crate::task::{Record, Task};
use crate::{Overrides, Recipe, Registry, Result};

/// The run's task, and the example of each of `records`, which are all of its predictions for
/// `split`. Fails if the data has changed since.
pub(crate) fn scored_by(
    folder: &RunFolder,
    split: Split,
    records: &[Record],
    registry: &Registry,
) -> Result<(Box<dyn Task>, Vec<Example>)> {
    let place = format!("the data of {}", folder.path().display());
    let recipe = Recipe::load(&folder.recipe(), &Overrides::default(), registry).blame(&place)?;
    let settings = recipe.settings.tasks.values().next();
    let settings = settings.ok_or_else(|| bad_input!("{place}: its recipe has no task"))?;
    let (task, source) = (registry.tasks.build(settings)?, &settings.shared.data);
    let (dataset, formats) = (registry.datasets.build(source)?, &registry.formats);
    let manifest = Manifest::read(&folder.manifest())?;
    let hash = manifest.as_ref().map(|it| &it.identity.data()[split.to_string()]);
    let unchanged = |mut data: Data| {
        let places: HashMap<_, usize> = records.iter().map(|record| &record.id).zip(0..).collect();
        let mut examples = data.splits.remove(&split)?;
        examples.retain(|example| places.contains_key(&example.id));
        let is_same = *hash? == dataset::fingerprint(&examples).ok()?;
        examples.sort_by_cached_key(|example| places[&example.id]);
        (is_same && examples.len() == records.len()).then_some(examples)
    };
    let data = quietly(|| source.shared.load(&*dataset, task.needs(), formats)).blame(&place)?;
    let as_released = || quietly(|| source.shared.load_as_released(&*dataset, formats)).ok();
    let examples = unchanged(data).or_else(|| unchanged(as_released()?));
    Ok((task, examples.ok_or_else(|| bad_input!("{place} has changed since the run"))?))
}
