//! Which test a difference between two groups gets, if any can keep its error rate.

use itertools::Itertools;

use super::group::{Group, Selection};
use super::mismatch::Mismatch;
use super::statistics::{self, Estimate, FEWEST_DOCUMENTS, TalliedMetric};
use crate::data::dataset::Split;
use crate::support::wording::count;

pub(super) struct Test {
    pub method: Method,
    pub estimate: Estimate,
    pub corrected_p: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Method {
    Paired,
    Welch,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Paired => "paired",
            Self::Welch => "Welch",
        }
    }
}

/// One run's sorted documents, and its metric on them.
type Tallied<'a> = (&'a [String], &'a TalliedMetric);

/// Tests the first group's score less the second's, or says why there is no test.
pub(super) fn test(groups: [&Group; 2], split: Split, metric: &str) -> Result<Test, String> {
    let mismatches = Mismatch::between(groups[0], groups[1], split);
    if mismatches
        .iter()
        .any(|mismatch| matches!(mismatch, Mismatch::ScoredData(_) | Mismatch::Scoring))
    {
        return Err("the two scores measure different things".to_owned());
    }
    if split == Split::Dev && groups.iter().any(|group| group.selection == Selection::Chosen) {
        return Err("a grid's point was chosen on this split".to_owned());
    }
    let scores = groups.map(|group| group.scores(split, metric));
    if groups.iter().zip(&scores).any(|(group, own)| own.len() < 2 && !group.first().is_baseline())
    {
        return Err("one seed cannot show the noise between seeds".to_owned());
    }
    let (method, estimate) = match groups.map(|group| tallies(group, split, metric)) {
        [Some(left), Some(right)] => (Method::Paired, paired([&left, &right])?),
        _ if scores.iter().any(|own| own.len() < 2) => {
            return Err("one seed, and no scores by document".to_owned());
        }
        _ => (Method::Welch, statistics::welch(&scores[0], &scores[1])),
    };
    let estimate = estimate.ok_or("the scores do not vary")?;
    Ok(Test { method, estimate, corrected_p: estimate.p() })
}

/// The tallies of each seed, or `None` if a seed lacks them.
fn tallies<'a>(group: &'a Group, split: Split, metric: &str) -> Option<Vec<Tallied<'a>>> {
    let splits = group.runs.iter().map(|run| run.details.tallies.get(&split));
    splits.map(|it| Some((&it?.documents[..], it?.metrics.get(metric)?))).collect()
}

/// The paired test. One side may lack documents of the other, since probing leaves out those that
/// are too long for a model.
fn paired(sides: [&[Tallied]; 2]) -> Result<Option<Estimate>, String> {
    let counted = sides.map(|runs| {
        let counted = runs.iter().flat_map(|&(documents, tally)| {
            (0..documents.len()).filter(|&index| tally.counts(index)).map(|index| &documents[index])
        });
        counted.unique().collect_vec()
    });
    let fewest = counted[0].len().min(counted[1].len());
    if fewest < FEWEST_DOCUMENTS {
        return Err(format!(
            "only {}, and a test takes {FEWEST_DOCUMENTS}",
            count(fewest, "document")
        ));
    }
    let all = counted.into_iter().flatten().unique().collect_vec();
    let pseudo_values = |(documents, tally): &Tallied| {
        tally.pseudo_values(&all.iter().map(|&it| documents.binary_search(it).ok()).collect_vec())
    };
    let [left, right] = sides.map(|runs| runs.iter().map(pseudo_values).collect_vec());
    Ok(statistics::paired_test(&left, &right))
}
