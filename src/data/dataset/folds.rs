//! The setting `folds`, which divides a data set's documents for cross-validation.

use std::collections::HashMap;

use itertools::Itertools;

use super::sampling::{Grouping, Splits, shuffled_groups};
use super::{Data, Example, Split, require_unique_ids};
use crate::support::error::require;
use crate::support::wording::count;
use crate::{Result, Seed};

/// Which fold tests each document. The dev part of a fold is half of the next fold's documents.
#[derive(Debug, Clone)]
pub(crate) struct Folds {
    pub count: usize,
    /// By document id, the place of the document and its copies in a fixed shuffle.
    places: HashMap<String, usize>,
}

impl Folds {
    /// The split that `example` is in when `fold` is tested.
    fn split_of(&self, example: &Example, fold: usize) -> Split {
        let own = self.places[example.document.id()] % self.count;
        if own == fold {
            Split::Test
        } else if own == (fold + 1) % self.count && self.is_in_a_dev_part(example) {
            Split::Dev
        } else {
            Split::Train
        }
    }

    fn is_in_a_dev_part(&self, example: &Example) -> bool {
        self.places[example.document.id()] / self.count % 2 == 1
    }

    /// The splits of one fold, from those that [`Data::pool`] made.
    pub fn splits(&self, pooled: &Splits, fold: usize) -> Splits {
        let own = pooled.iter().map(|(&split, examples)| {
            let own = examples.iter().filter(|example| self.split_of(example, fold) == split);
            (split, own.cloned().collect_vec())
        });
        own.filter(|(_, examples)| !examples.is_empty()).collect()
    }
}

impl Data {
    /// Divides the annotated examples of all splits into `folds`. Each split then holds the examples
    /// that are in that split for some fold, so train and test both hold all of them.
    pub(super) fn pool(&mut self, folds: usize) -> Result<()> {
        let all = std::mem::take(&mut self.splits).into_values().flatten();
        let (examples, unannotated): (Vec<_>, Vec<_>) =
            all.partition(|example| !example.references.is_empty());
        if !unannotated.is_empty() {
            self.count("examples_without_annotations", unannotated.len());
            let examples = count(unannotated.len(), "example");
            self.notes.push(format!("left {examples} without annotations out of the folds"));
        }
        require_unique_ids(&examples, "`folds` pools the splits, and two of their examples")?;
        let (places, groups) =
            shuffled_groups(&examples, Seed(0).derive("folds"), Grouping::ByText);
        require!(
            groups >= folds,
            "`folds = {folds}` needs a document for each fold, and the data has {}",
            count(groups, "annotated document")
        );
        let ids = examples.iter().map(|example| example.document.id().to_owned());
        let folds = Folds { count: folds, places: ids.zip(places).collect() };
        let dev = examples.iter().filter(|example| folds.is_in_a_dev_part(example));
        self.splits.insert(Split::Dev, dev.cloned().collect());
        self.splits.extend([(Split::Train, examples.clone()), (Split::Test, examples)]);
        self.folds = Some(folds);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::data::dataset::Reference;
    use crate::data::dataset::example::text_hashes;
    use crate::document::Document;

    /// Two documents for each of `texts` texts, in different splits, with two questions about each.
    fn data(texts: usize) -> Data {
        let mut data = Data::default();
        for number in 0..2 * texts {
            let text = [(number / 2).to_string()];
            let document = Arc::new(Document::of_paragraphs(&format!("d{number}"), &text).unwrap());
            data.splits.entry(Split::ALL[number % 3]).or_default().extend((0..2).map(|question| {
                let id = format!("{number}.{question}");
                Example::new(id, document.clone(), None, vec![Reference::default()])
            }));
        }
        data
    }

    #[test]
    fn each_example_is_tested_once_and_no_text_is_in_two_parts_of_a_fold() {
        let mut data = data(20);
        data.pool(5).unwrap();
        let folds = (0..5).map(|fold| data.folds.as_ref().unwrap().splits(&data.splits, fold));
        let folds = folds.collect_vec();
        for fold in &folds {
            assert_eq!(fold.values().map(Vec::len).collect_vec(), [56, 8, 16]);
            assert!(fold.values().flat_map(|it| text_hashes(it).into_iter().unique()).all_unique());
        }
        for (split, size) in [(Split::Dev, 40), (Split::Test, 80)] {
            let ids = folds.iter().flat_map(|fold| &fold[&split]).map(|it| &it.id).sorted();
            assert_eq!(data.splits[&split].len(), size);
            assert!(ids.eq(data.splits[&split].iter().map(|it| &it.id).sorted()));
        }
    }

    #[test]
    fn unannotated_examples_are_left_out_and_too_few_documents_are_refused() {
        let mut pooled = data(3);
        pooled.splits.entry(Split::Test).or_default()[0].references.clear();
        pooled.pool(3).unwrap();
        assert_eq!(pooled.splits[&Split::Test].len(), 11);
        assert_eq!(pooled.notes, ["left 1 example without annotations out of the folds"]);
        let error = data(3).pool(4).unwrap_err().to_string();
        assert!(error.ends_with("the data has 3 annotated documents"), "{error}");
    }
}
