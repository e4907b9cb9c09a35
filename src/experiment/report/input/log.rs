//! Training curves from a run's `log.jsonl`.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::Result;
use crate::experiment::report::paper;
use crate::experiment::report::run::Curve;
use crate::support::files;
use crate::task::MAE;

/// A longer curve is averaged over equal stretches, which also smooths the loss of single batches.
const MOST_POINTS: usize = 100;

#[derive(Deserialize)]
struct Line {
    stage: String,
    probe: Option<String>,
    step: Option<f64>,
    epoch: Option<f64>,
    loss: Option<f64>,
    /// The dev metrics. A value that is not finite is null in JSON.
    #[serde(default)]
    dev: IndexMap<String, Option<f64>>,
}

pub(super) fn curves(path: &Path) -> Result<Vec<Curve>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let mut curves: IndexMap<_, Vec<_>> = IndexMap::new();
    files::read_json_lines(path, |line: Line| {
        let (unit, time) = match (line.step, line.epoch) {
            (Some(step), _) => ("step", step),
            (None, Some(epoch)) => ("epoch", epoch),
            (None, None) => return Ok(()),
        };
        let stage = match (&line.probe, line.stage.as_str()) {
            (Some(probe), _) => paper::display_name(probe),
            (None, "pretrain") => "Pre-training",
            (None, "train") => "Fine-tuning",
            (None, other) => other,
        };
        let mut add = |title, value| curves.entry((title, unit)).or_default().push((time, value));
        if let Some(loss) = line.loss {
            add(format!("{stage}: loss"), loss);
        }
        for (metric, value) in line.dev.iter().filter_map(|(name, value)| Some((name, (*value)?))) {
            let scale = if metric == "loss" || metric == MAE { 1.0 } else { 100.0 };
            add(format!("{stage}: dev {}", paper::display_name(metric)), scale * value);
        }
        Ok(())
    })?;
    let curve = |((title, unit), points): (_, Vec<_>)| Curve { title, unit, points: thin(&points) };
    Ok(curves.into_iter().map(curve).collect())
}

fn thin(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let centre = |stretch: &[(f64, f64)]| {
        let (x, y) = stretch.iter().fold((0.0, 0.0), |(x, y), point| (x + point.0, y + point.1));
        (x / stretch.len() as f64, y / stretch.len() as f64)
    };
    points.chunks(points.len().div_ceil(MOST_POINTS)).map(centre).collect()
}
