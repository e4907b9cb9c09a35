//! Keeps the examples that a model was trained or validated on out of its scores.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::component::Choice;
use crate::data::dataset::{self, Data, DataSettings, Example, Split};
use crate::experiment::run::{RunFolder, released};
use crate::model::{self, TrainingExamples};
use crate::support::error::require;
use crate::support::files;
use crate::support::progress::{note, quietly};
use crate::support::wording::count;
use crate::{Registry, Result};

/// The examples to score, and how many were left out of each split.
#[derive(Default)]
pub(super) struct HeldOut {
    pub splits: BTreeMap<Split, Vec<Example>>,
    pub trained_on: BTreeMap<Split, usize>,
    pub validated_on: BTreeMap<Split, usize>,
}

impl HeldOut {
    /// Leaves the model's training examples out of dev and test, and its dev examples, on which its
    /// checkpoint was chosen, out of test. The last of `splits` must not end up empty.
    pub fn new(seen: &TrainingExamples, splits: &[(Split, &[Example])]) -> Result<Self> {
        let mut held_out = Self::default();
        for (index, &(split, examples)) in splits.iter().enumerate() {
            let untrained =
                if split == Split::Train { examples.to_vec() } else { seen.unseen(examples)? };
            require!(
                !untrained.is_empty() || index + 1 < splits.len(),
                "the model was trained on every {split} example; name others with `--data`"
            );
            let untrained_count = untrained.len();
            let kept =
                if split == Split::Test { seen.not_validated_on(&untrained)? } else { untrained };
            require!(
                !kept.is_empty() || untrained_count == 0,
                "the model was trained or validated on every test example; name others with \
                 `--data`, or score these as dev with `--split dev`"
            );
            for (verb, number, counts) in [
                ("trained", examples.len() - untrained_count, &mut held_out.trained_on),
                ("validated", untrained_count - kept.len(), &mut held_out.validated_on),
            ] {
                if number > 0 {
                    let examples = count(number, "example");
                    note(format!("{split}: left out {examples} that the model was {verb} on"));
                    counts.insert(split, number);
                }
            }
            if !kept.is_empty() {
                held_out.splits.insert(split, kept);
            }
        }
        Ok(held_out)
    }
}

/// The examples that the model in `folder` was trained and validated on. If they are not known,
/// this warns, or fails where some of them are likely to be in dev or test.
///
/// `data` is what will be scored, and `is_own` says whether it comes from `source`, the model's own
/// settings. For a model of version 0.1.0, own data is replaced by the splits that its run had.
pub(super) fn training_examples(
    folder: &Path,
    source: &Choice<DataSettings>,
    data: &mut Data,
    is_own: bool,
    registry: &Registry,
) -> Result<TrainingExamples> {
    let recorded = model::training_examples(folder)?;
    if !recorded.is_empty() {
        let train = examples_of(data, Split::Train);
        if is_own && !train.is_empty() && recorded.unseen(train)?.len() == train.len() {
            note(
                "warning: the model was trained on no example of this data; has it been replaced?",
            );
        }
    } else if !recorded.complete {
        if let Some(recovered) = recover(folder, source, data, is_own, registry) {
            return recovered;
        }
        require!(
            !is_own || source.shared.resplit.is_none(),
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

fn examples_of(data: &Data, split: Split) -> &[Example] {
    data.splits.get(&split).map_or(&[], Vec::as_slice)
}

/// Finds the examples of a model that did not record them, by the hashes of the splits in its run's
/// manifest: in `data`, or in the model's own data if that needs no download.
fn recover(
    model: &Path,
    source: &Choice<DataSettings>,
    data: &mut Data,
    is_own: bool,
    registry: &Registry,
) -> Option<Result<TrainingExamples>> {
    let run = RunFolder::new(model.join(".."));
    let manifest: Value = files::read_json(&run.manifest()).ok()?;
    let is_unchanged = |data: &Data, split: Split| {
        let hash = dataset::fingerprint(examples_of(data, split));
        hash.is_ok_and(|hash| manifest["identity"]["data"][split.to_string()] == hash)
    };
    let examples_in = |data: &Data, has_same_files: bool| {
        let has_same_dev = has_same_files || is_unchanged(data, Split::Dev);
        let dev = if has_same_dev { examples_of(data, Split::Dev) } else { &[] };
        TrainingExamples::none().with(examples_of(data, Split::Train))?.with_validation(dev)
    };
    if !is_own && is_unchanged(data, Split::Train) {
        return Some(examples_in(data, false));
    }
    let (settings, dataset) = (&source.shared, registry.datasets.build(source).ok()?);
    if settings.path.as_slice().iter().any(|path| path.needs_download().unwrap_or(true)) {
        return None;
    }
    // Today's readers may give other text, and so other hashes, for the files that the run read.
    let if_unchanged = |data: Result<Data>| {
        let data = data.ok()?;
        let has_same_files = released::check_unchanged(&run, source, &data, registry).is_ok();
        (has_same_files || is_unchanged(&data, Split::Train)).then_some((data, has_same_files))
    };
    let (of_run, has_same_files) = quietly(|| {
        if_unchanged(settings.load_as_released(&*dataset, &registry.formats))
            .or_else(|| if_unchanged(settings.load(&*dataset, &[], &registry.formats)))
    })?;
    let examples = examples_in(&of_run, has_same_files);
    if is_own {
        *data = of_run;
    }
    Some(examples)
}
