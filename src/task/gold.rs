//! What every `docstruct score` needs: predictions by id, and the split that they are for.

use std::collections::HashMap;

use itertools::Itertools;

use super::ScoreRequest;
use crate::Result;
use crate::dataset::{DataFiles, Dataset, Example, Location};
use crate::support::error::{bad_input, require};
use crate::support::{progress, wording};

impl ScoreRequest<'_> {
    /// Two predictions for one id are an error, as neither can be preferred.
    pub(super) fn by_id<T>(&self, predictions: Vec<(String, T)>) -> Result<HashMap<String, T>> {
        match predictions.iter().map(|(id, _)| id).duplicates().next() {
            Some(id) => {
                Err(bad_input!("{}: `{id}` is predicted twice", self.predictions.display()))
            }
            None => Ok(predictions.into_iter().collect()),
        }
    }

    /// The examples of the split that was asked for, or else of the only one with predictions.
    pub(super) fn gold_split<T>(
        &self,
        dataset: &dyn Dataset,
        predictions: &HashMap<String, T>,
    ) -> Result<Vec<Example>> {
        let gold = self.gold.display();
        let mut splits = dataset.load(&DataFiles::gather(&[Location(gold.to_string())])?)?.splits;
        if let Some(split) = self.split {
            return splits.remove(&split).ok_or_else(|| bad_input!("{gold} has no {split} split"));
        }
        if splits.len() > 1 {
            splits.retain(|_, examples| {
                examples.iter().any(|example| predictions.contains_key(&example.id))
            });
        }
        require!(
            splits.len() == 1,
            "the predictions are for {} of {gold}; name one with `--split`",
            wording::count(splits.len(), "split")
        );
        Ok(splits.into_values().flatten().collect())
    }

    /// Says how many predictions go unscored.
    pub(super) fn note_strays<T>(&self, examples: &[Example], predictions: &HashMap<String, T>) {
        let strays = predictions.len().saturating_sub(
            examples.iter().filter(|example| predictions.contains_key(&example.id)).count(),
        );
        if strays > 0 {
            progress::note(format!(
                "not scored, as the gold data lacks their ids: {}",
                wording::count(strays, "prediction")
            ));
        }
    }
}
