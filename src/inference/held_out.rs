//! Telling the examples that a model was trained on from those that it may be scored on.

use std::path::Path;

use serde_json::Value;

use crate::component::Choice;
use crate::data::dataset::{self, Data, DataSettings, Example, Split};
use crate::experiment::run::RunFolder;
use crate::model::{self, TrainingExamples};
use crate::support::error::require;
use crate::support::files;
use crate::support::progress::{note, quietly};
use crate::{Registry, Result};

/// The examples that the model in `folder` was trained on. Where they are not known, it warns, or
/// fails if some are likely to be in dev or test.
///
/// `own` is the model's data as `source` gives it, if that is what will be scored. For a model of
/// version 0.1.0 it becomes the splits that the model's run had.
pub(super) fn training_examples(
    folder: &Path,
    source: &Choice<DataSettings>,
    own: Option<&mut Data>,
    registry: &Registry,
) -> Result<TrainingExamples> {
    let recorded = model::training_examples(folder)?;
    if !recorded.is_empty() {
        let train = own.as_deref().map(train_of).unwrap_or_default();
        if !train.is_empty() && recorded.unseen(train)?.len() == train.len() {
            note(
                "warning: the model was trained on no example of this data; has it been replaced?",
            );
        }
    } else if !recorded.complete {
        if let Some(data) = data_of_run(folder, source, registry) {
            let recovered = TrainingExamples::none().with(train_of(&data));
            if let Some(own) = own {
                *own = data;
            }
            return recovered;
        }
        require!(
            own.is_none() || source.shared.resplit.is_none(),
            "{} does not record its training examples, and `resplit` may now put some of them into \
             dev and test; name held-out examples with `--data`, or train the model again",
            folder.display()
        );
    }
    if !recorded.complete {
        note(format!(
            "warning: {}, or a model that it was continued from, does not record its training \
             examples; any of them in this data are scored like the others",
            folder.display()
        ));
    }
    Ok(recorded)
}

fn train_of(data: &Data) -> &[Example] {
    data.splits.get(&Split::Train).map_or(&[], Vec::as_slice)
}

/// The data of the run that `model` lies in, if it is at hand and its training split still has the
/// hash in the run's manifest.
fn data_of_run(model: &Path, source: &Choice<DataSettings>, registry: &Registry) -> Option<Data> {
    let manifest: Value = files::read_json(&RunFolder::new(model.join("..")).manifest()).ok()?;
    let (settings, dataset) = (&source.shared, registry.datasets.build(source).ok()?);
    if settings.path.as_slice().iter().any(|path| path.needs_download().unwrap_or(true)) {
        return None;
    }
    let is_unchanged = |data: &Data| {
        let hash = dataset::fingerprint(train_of(data));
        hash.is_ok_and(|hash| manifest["identity"]["data"]["train"] == hash)
    };
    quietly(|| {
        let released = settings.load_as_released(&*dataset, &registry.formats).ok();
        let current = || settings.load(&*dataset, &registry.formats).ok().filter(is_unchanged);
        released.filter(is_unchanged).or_else(current)
    })
}
