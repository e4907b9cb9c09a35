use std::path::PathBuf;

use super::print_json;
use crate::data::dataset::Split;
use crate::task::ScoreRequest;
use crate::{Registry, Result};

#[derive(clap::Args)]
pub(super) struct ScoreArgs {
    /// The task, such as `qasper`
    task: String,
    /// A split's file, or the data set's folder or archive
    #[arg(long, value_name = "PATH")]
    gold: PathBuf,
    /// The predictions to score, in the official format or from a run
    #[arg(long, value_name = "FILE")]
    predictions: PathBuf,
    /// Which split of a folder or archive to score against [default: the one that the predictions are for]
    #[arg(long, value_enum)]
    split: Option<Split>,
    /// Score only the examples that have a prediction, as a run with `resplit` or `limit` needs
    #[arg(long)]
    only_predicted: bool,
    /// QASPER: leave figures and tables out of the gold evidence, as runs do
    #[arg(long)]
    text_evidence_only: bool,
}

impl ScoreArgs {
    pub fn execute(self, registry: &Registry) -> Result<()> {
        let Self { task, gold, predictions, split, only_predicted, text_evidence_only } = self;
        let request = ScoreRequest {
            gold: &gold,
            predictions: &predictions,
            split,
            only_predicted,
            text_evidence_only,
        };
        print_json(&registry.tasks.build_default(&task)?.score_file(&request)?)
    }
}
