//! Data sets: where their files come from, and the examples that they give.

mod archive;
pub(crate) mod conditionalqa;
mod corpus;
mod download;
pub(crate) mod duplicates;
pub(crate) mod evidence_inference;
mod example;
mod files;
mod folds;
pub(crate) mod jsonl;
mod location;
pub(crate) mod qasper;
mod rst;
mod sampling;
mod selection;
mod split_files;

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use example::{Answer, Example, Reference};
pub(crate) use example::{content_hashes, documents_of, fingerprint};
pub use files::DataFiles;
pub(crate) use folds::Folds;
pub(crate) use location::{LOCATION_FORMAT, Location, Locations};
pub(crate) use selection::{EVIDENCE, Selection};
pub(crate) use split_files::{TABLE_ENDINGS, split_of};

use crate::Result;
use crate::component::{Catalog, Role, Shared, role};
use crate::document::Format;
use crate::support::error::bad_input;
use sampling::{Grouping, Limit, Resplit};

/// Turns the files of one data set into examples.
pub trait Dataset {
    /// The parts that the data set's references have: `answers`, `label`, `labels`, `node_labels`,
    /// `summary`, `value`, `evidence`, or a detail's name.
    fn provides(&self) -> &[&str];

    /// Whether this is a published benchmark, whose splits and node types must stay as published.
    /// Other data is read whole, and its dev and test splits lose the examples that are in train.
    fn is_benchmark(&self) -> bool {
        false
    }

    /// Reads every split that `files` holds. `formats` reads the documents that examples refer to.
    fn load(&self, files: &DataFiles, formats: &Catalog<dyn Format>) -> Result<Data>;

    /// [`Self::load`] for a task that [`needs`](crate::plugin::Task::needs) these parts, for a data
    /// set in which the task decides whether a key is gold or metadata.
    fn load_for(
        &self,
        _needs: &[&str],
        files: &DataFiles,
        formats: &Catalog<dyn Format>,
    ) -> Result<Data> {
        self.load(files, formats)
    }
}
role!(Dataset, "dataset");

pub(crate) fn register(datasets: &mut Catalog<dyn Dataset>) -> Result<()> {
    datasets.add::<qasper::Qasper>("qasper")?;
    datasets.add::<evidence_inference::EvidenceInference>("evidence-inference")?;
    datasets.add::<conditionalqa::ConditionalQa>("conditionalqa")?;
    datasets.add::<rst::Rst>("rst")?;
    datasets.add::<jsonl::Jsonl>("jsonl")?;
    datasets.add::<corpus::Corpus>("corpus")
}

/// A part of a data set.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// The training examples.
    Train,
    /// The validation examples, which pick the best checkpoint.
    Dev,
    /// The held-out examples, whose scores are reported.
    Test,
}

impl Split {
    /// Train, dev and test, in that order.
    pub const ALL: [Self; 3] = [Self::Train, Self::Dev, Self::Test];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|split| name.trim().eq_ignore_ascii_case(&split.to_string()))
    }
}

impl fmt::Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Train => "train",
            Self::Dev => "dev",
            Self::Test => "test",
        })
    }
}

/// A loaded data set.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Data {
    /// The examples of each split that was found.
    pub splits: BTreeMap<Split, Vec<Example>>,
    /// Counts of what was matched, missed or dropped while reading. A run's manifest records them.
    pub counts: IndexMap<String, usize>,
    /// Messages about the data, which are printed before a run starts.
    pub notes: Vec<String>,
    /// For cross-validation, which of the examples in `splits` each fold has.
    pub(crate) folds: Option<Folds>,
}

impl Data {
    /// Adds `amount` to the entry `name` of [`Self::counts`], which starts at 0.
    pub fn count(&mut self, name: &str, amount: usize) {
        *self.counts.entry(name.to_owned()).or_default() += amount;
    }
}

/// A data set and the part of it to use.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DataSettings {
    /// A URL, an archive or a folder in the official layout, or a list of them. After a URL,
    /// `#PATTERN` keeps only the files of the archive that match.
    pub path: Locations,
    /// Pools all splits and divides them again, by document. Copies of a text stay together.
    pub resplit: Option<Resplit>,
    /// Keeps a random sample of this many examples, the same for every seed: one number for every split, or a table of splits.
    pub limit: Option<Limit>,
    /// Cross-validation: pools all splits after `limit`, and divides them by document into this
    /// many folds. The scores pool the folds, and the saved model is trained on all the data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 2))]
    pub folds: Option<usize>,
}

impl Shared for DataSettings {
    const ROLE: &'static str = <dyn Dataset>::NAME;
}

impl DataSettings {
    /// Downloads and unpacks what is needed, reads it, applies `resplit`, leaves training examples
    /// out of dev and test, and applies `limit` and `folds`.
    pub fn load(
        &self,
        dataset: &dyn Dataset,
        needs: &[&str],
        formats: &Catalog<dyn Format>,
    ) -> Result<Data> {
        let mut data = self.read(dataset, needs, formats, Grouping::ByText)?;
        if !dataset.is_benchmark() && self.folds.is_none() {
            data.leave_out_trained(Split::Test)?;
            data.leave_out_trained(Split::Dev)?;
            data.leave_test_out_of_dev()?;
        }
        self.limit.iter().for_each(|limit| limit.sample(&mut data.splits));
        self.folds.map_or(Ok(()), |folds| data.pool(folds))?;
        data.splits.retain(|_, examples| !examples.is_empty());
        Ok(data)
    }

    /// The examples that version 0.1.0 chose, for the runs that it began: `resplit` went by ids
    /// alone, copies of training examples stayed, `limit` kept the first examples, and list items
    /// had no numbers.
    pub fn load_as_released(
        &self,
        dataset: &dyn Dataset,
        formats: &Catalog<dyn Format>,
    ) -> Result<Data> {
        let mut data = self.read(dataset, &[], formats, Grouping::ById)?;
        self.limit.iter().for_each(|limit| limit.truncate(&mut data.splits));
        data.splits.values_mut().for_each(|examples| example::remove_item_numbers(examples));
        data.splits.retain(|_, examples| !examples.is_empty());
        Ok(data)
    }

    fn read(
        &self,
        dataset: &dyn Dataset,
        needs: &[&str],
        formats: &Catalog<dyn Format>,
        grouping: Grouping,
    ) -> Result<Data> {
        let files = DataFiles::gather(self.path.as_slice())?;
        let mut data = dataset.load_for(needs, &files, formats)?;
        if let Some(resplit) = &self.resplit {
            data.splits = resplit.apply(data.splits, grouping)?;
        }
        for (split, examples) in &data.splits {
            require_unique_ids(examples, format_args!("{files}: two {split} examples"))?;
        }
        Ok(data)
    }
}

/// `culprits` names two of the examples in the error.
fn require_unique_ids(examples: &[Example], culprits: impl fmt::Display) -> Result<()> {
    let repeated = examples.iter().map(|example| &example.id).duplicates().next();
    repeated.map_or(Ok(()), |id| Err(bad_input!("{culprits} have the id `{id}`")))
}
