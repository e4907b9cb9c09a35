//! A run with `data.folds`: a run of its own for each fold, whose predictions are pooled, and one
//! on all the data, which gives the model.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::context::Method;
use super::folder::{METRICS_FILE, RunFolder, Scores};
use super::setup::Setup;
use crate::Result;
use crate::data::dataset::{Example, Folds, Split};
use crate::support::progress::note;
use crate::support::{files, interrupt, ranks, wording};

/// The method of `setup`, within folds if its data has them. Each fold tokenises for itself.
pub(super) fn method<'a>(setup: Setup<'a>) -> Result<Box<dyn Method + 'a>> {
    match &setup.context().data.folds {
        Some(folds) => Ok(Box::new(CrossValidation { setup, folds })),
        None => setup.into_method(),
    }
}

fn folder_of(fold: usize, whole: &RunFolder) -> RunFolder {
    whole.part(&format!("fold-{}", fold + 1))
}

struct CrossValidation<'a> {
    /// The setup on the pooled splits.
    setup: Setup<'a>,
    folds: &'a Folds,
}

impl CrossValidation<'_> {
    /// Does what is left of the run on `splits` in `part`, a folder within that of the `whole` run.
    fn complete(
        &self,
        splits: BTreeMap<Split, Vec<Example>>,
        seed: u64,
        part: &RunFolder,
        whole: &RunFolder,
    ) -> Result<Scores> {
        interrupt::check()?;
        // Taking the lock deletes what a killed process left half written.
        let _lock = ranks::lock(part.path())?;
        if let Some(scores) = ranks::lead(|| part.scores())? {
            return ranks::lead(|| part.tidy()).map(|()| scores);
        }
        // A saved model finds its full paths in the recipe beside it.
        ranks::lead(|| files::write_text(&part.recipe(), &files::read_text(&whole.recipe())?))?;
        let is_fold = splits.len() > 1;
        let mut context = self.setup.context().with_splits(splits)?;
        context.is_fold = is_fold;
        if !is_fold {
            context.threshold = ranks::lead(|| self.mean_threshold(whole))?;
        }
        self.setup.on(&context)?.into_method()?.run(seed, part)
    }

    fn mean_threshold(&self, whole: &RunFolder) -> Result<Option<f64>> {
        let paths = (0..self.folds.count).map(|fold| folder_of(fold, whole).threshold());
        let fitted: Vec<Option<f64>> =
            paths.filter(|path| path.exists()).map(|path| files::read_json(&path)).try_collect()?;
        let fitted = fitted.into_iter().flatten().collect_vec();
        Ok((!fitted.is_empty()).then(|| fitted.iter().sum::<f64>() / fitted.len() as f64))
    }

    /// Runs each fold, and returns the folders with their predictions.
    fn run_folds(&self, seed: u64, folder: &RunFolder) -> Result<Vec<RunFolder>> {
        let (context, count) = (self.setup.context(), self.folds.count);
        let run = |fold: usize| {
            let part = folder_of(fold, folder);
            let title = format!("{}, seed {seed}, fold {} of {count}", context.name, fold + 1);
            if !part.is_finished() && context.kind.has_model() {
                note(&title);
            }
            let splits = self.folds.splits(&context.data.splits, fold);
            let scores = self.complete(splits, seed, &part, folder)?;
            ranks::lead(|| files::remove(&part.model()))?;
            // Test scores wait for the end, so that nobody tunes on a fold's.
            if !scores.dev.is_empty() && context.kind.has_model() {
                note(format!("{title}: dev {}", wording::metrics(&scores.dev)));
            }
            Ok(part)
        };
        (0..count).map(run).collect()
    }
}

impl Method for CrossValidation<'_> {
    fn details(&self) -> Value {
        self.setup.details()
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        let (context, learns) = (self.setup.context(), self.setup.learns());
        let folds = if learns { self.run_folds(seed, folder)? } else { Vec::new() };
        let all = folder.part("all");
        if context.kind.has_model() && !ranks::exists(&folder.model())? {
            // A model that learns nothing is the same in every fold, so one pass predicts them all.
            let (split, examples, purpose) = if learns {
                let examples = context.examples(Split::Train).to_vec();
                (Split::Train, examples, "training the model on all the data")
            } else {
                let scored =
                    [Split::Test, Split::Dev].into_iter().flat_map(|it| context.examples(it));
                let examples = scored.unique_by(|example| &example.id).cloned().collect();
                (Split::Test, examples, "nothing is trained, so one pass predicts all folds")
            };
            note(format!("{}, seed {seed}: {purpose}", context.name));
            if !ranks::exists(&all.model())? {
                ranks::lead(|| files::remove(&all.path().join(METRICS_FILE)))?;
            }
            self.complete([(split, examples)].into(), seed, &all, folder)?;
            ranks::lead(|| {
                files::write_text(&folder.log(), &files::read_text(&all.log())?)?;
                files::rename(&all.model(), &folder.model())
            })?;
        }
        let pooled = |split| {
            let paths = if learns {
                // A small fold may have no dev part.
                folds.iter().map(|fold| fold.predictions(split)).filter(|it| it.exists()).collect()
            } else {
                vec![all.predictions(Split::Test)]
            };
            context.stored_records(split, &paths)
        };
        ranks::lead(|| context.evaluate(seed, folder, pooled))
    }
}
