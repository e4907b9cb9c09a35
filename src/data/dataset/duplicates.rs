//! Keeps training examples out of the splits that are scored, and test examples out of dev.

use std::collections::HashSet;

use super::example::content_hashes;
use super::{Data, Split};
use crate::Result;
use crate::support::error::require;
use crate::support::wording::count;

/// The key in [`Data::counts`] for the examples of `split` that were left out as copies of train's.
pub(crate) fn count_name(split: Split) -> String {
    format!("{split}_examples_in_train")
}

impl Data {
    /// Leaves out the examples of `split` whose text and question are in train, and counts them.
    pub(crate) fn leave_out_trained(&mut self, split: Split) -> Result<()> {
        let is_trained = self.is_also_in(split, Split::Train)?;
        let Some(first) = is_trained.iter().position(|&is_trained| is_trained) else {
            return Ok(());
        };
        let number = is_trained.iter().filter(|&&is_trained| is_trained).count();
        let examples = self.splits.entry(split).or_default();
        let first = examples[first].id.clone();
        if number == examples.len() {
            require!(
                split == Split::Dev,
                "every {split} example, such as {first}, is also in train, with the same text and question, so none is left to score; hold some out, or divide one file with `data.resplit = {{}}`"
            );
            // Validating on the training data is the usual check that a model can learn at all.
            self.notes.push(
                "every dev example is also in train, so dev's scores show only how well the model fits its training data".to_owned(),
            );
            return Ok(());
        }
        let mut is_trained = is_trained.into_iter();
        examples.retain(|_| is_trained.next() == Some(false));
        self.count(&count_name(split), number);
        self.notes.push(format!(
            "left out {} whose text and question are also in train, such as {first}",
            count(number, &format!("{split} example"))
        ));
        Ok(())
    }

    /// Leaves copies of test examples out of dev, so that no checkpoint is chosen on them.
    pub(super) fn leave_test_out_of_dev(&mut self) -> Result<()> {
        let is_tested = self.is_also_in(Split::Dev, Split::Test)?;
        let number = is_tested.iter().filter(|&&is_tested| is_tested).count();
        if number == 0 {
            return Ok(());
        }
        let mut is_tested = is_tested.into_iter();
        self.splits.entry(Split::Dev).or_default().retain(|_| is_tested.next() == Some(false));
        self.splits.retain(|_, examples| !examples.is_empty());
        self.count("dev_examples_in_test", number);
        self.notes.push(format!(
            "left out {} whose text and question are also in test, since dev picks the checkpoint",
            count(number, "dev example")
        ));
        Ok(())
    }

    /// For each example of `split`, whether `other` has one with the same content.
    fn is_also_in(&self, split: Split, other: Split) -> Result<Vec<bool>> {
        let Some((own, other)) = self.splits.get(&split).zip(self.splits.get(&other)) else {
            return Ok(Vec::new());
        };
        let other: HashSet<_> = content_hashes(other)?.into_iter().collect();
        Ok(content_hashes(own)?.iter().map(|hash| other.contains(hash)).collect())
    }
}
