//! The files of a run folder that a report can do without.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{log, read_stored};
use crate::data::dataset::Split;
use crate::experiment::report::run::{Details, TalliedSplit};
use crate::experiment::report::statistics::TalliedMetric;
use crate::experiment::run::folder::{BREAKDOWN_FILE, PROBES_FILE, TALLIES_FILE};
use crate::support::error::Blame;
use crate::train::LOG_FILE;
use crate::{Metrics, Result};

/// How far a score may lie from the one that its tallies give.
const TOLERANCE: f64 = 1e-6;

/// By document and metric, each part's numerator and denominator.
type StoredSplit = BTreeMap<String, BTreeMap<String, Vec<[f64; 2]>>>;

/// A damaged file gets a warning, and the report goes on without the part that needs the file.
pub(super) fn read(
    folder: &Path,
    scores: &BTreeMap<Split, Metrics>,
    warnings: &mut Vec<String>,
) -> Details {
    fn or_warn<T: Default>(read: Result<T>, warnings: &mut Vec<String>) -> T {
        read.map_err(|error| warnings.push(format!("Not used: {error:#}."))).unwrap_or_default()
    }
    Details {
        tallies: or_warn(tallies(&folder.join(TALLIES_FILE), scores), warnings),
        breakdown: or_warn(by_split(&folder.join(BREAKDOWN_FILE)), warnings),
        layer_weights: or_warn(layer_weights(&folder.join(PROBES_FILE)), warnings),
        curves: or_warn(log::curves(&folder.join(LOG_FILE)), warnings),
    }
}

/// The splits of a file that are not empty.
fn by_split<T: DeserializeOwned>(path: &Path) -> Result<BTreeMap<Split, BTreeMap<String, T>>> {
    #[derive(Deserialize)]
    struct Splits<T> {
        dev: Option<BTreeMap<String, T>>,
        test: Option<BTreeMap<String, T>>,
    }
    let splits = read_stored(path)?
        .into_iter()
        .flat_map(|Splits { dev, test }| [(Split::Dev, dev), (Split::Test, test)]);
    Ok(splits
        .filter_map(|(split, map)| Some((split, map.filter(|map| !map.is_empty())?)))
        .collect())
}

fn tallies(
    path: &Path,
    scores: &BTreeMap<Split, Metrics>,
) -> Result<BTreeMap<Split, TalliedSplit>> {
    let mut tallies = BTreeMap::new();
    for (split, stored) in by_split(path)? {
        if let Some(scores) = scores.get(&split) {
            let place = format!("{}, {split}", path.display());
            tallies.insert(split, by_metric(stored, scores).blame(place)?);
        }
    }
    Ok(tallies)
}

fn by_metric(stored: StoredSplit, scores: &Metrics) -> Result<TalliedSplit> {
    let mut metrics = BTreeMap::new();
    for (metric, score) in scores {
        let documents = stored.values().map(|own| own.get(metric).map_or(&[][..], Vec::as_slice));
        if let Some(tally) = TalliedMetric::new(&documents.collect::<Vec<_>>()) {
            let total = tally.total();
            ensure!(
                (total - score).abs() <= TOLERANCE,
                "its {metric} comes to {total:.6}, but the run's score is {score:.6}"
            );
            metrics.insert(metric.clone(), tally);
        }
    }
    Ok(TalliedSplit { documents: stored.into_keys().collect(), metrics })
}

fn layer_weights(path: &Path) -> Result<IndexMap<String, Vec<f64>>> {
    #[derive(Deserialize)]
    struct Probes {
        probes: IndexMap<String, Probe>,
    }
    #[derive(Deserialize)]
    struct Probe {
        layer_weights: Vec<f64>,
    }
    let probes = read_stored(path)?.into_iter().flat_map(|Probes { probes }| probes);
    Ok(probes.map(|(name, probe)| (name, probe.layer_weights)).collect())
}
