use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, Trial};
use crate::Result;
use crate::dataset::Example;
use crate::prediction::{Output, OutputKind};

/// The evidence candidates whose words best match the question's, by BM25 within the document.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Bm25 {
    /// How many nodes to select, of those that share a word with the question.
    #[schemars(range(min = 1))]
    top: usize,
    /// How slowly repeats of a word stop counting.
    #[schemars(range(min = 0))]
    k1: f64,
    /// How much a long node is held against.
    #[schemars(range(min = 0, max = 1))]
    b: f64,
}

impl Default for Bm25 {
    fn default() -> Self {
        Self { top: 1, k1: 1.2, b: 0.75 }
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

impl Bm25 {
    /// With Lucene's inverse document frequency, which is never negative.
    fn scores(&self, question: &str, texts: &[&str]) -> Vec<f64> {
        let texts = texts.iter().map(|text| words(text)).collect_vec();
        let mean_length = texts.iter().map(Vec::len).sum::<usize>() as f64 / texts.len() as f64;
        let mut scores = vec![0.0; texts.len()];
        for word in words(question).into_iter().unique() {
            let counts = texts
                .iter()
                .map(|text| text.iter().filter(|other| **other == word).count() as f64)
                .collect_vec();
            let holders = counts.iter().filter(|&&count| count > 0.0).count() as f64;
            let rarity = (1.0 + (texts.len() as f64 - holders + 0.5) / (holders + 0.5)).ln();
            for (score, text, count) in
                itertools::izip!(&mut scores, &texts, counts).filter(|(.., count)| *count > 0.0)
            {
                let damping = self.k1 * (1.0 - self.b + self.b * text.len() as f64 / mean_length);
                *score += rarity * count * (self.k1 + 1.0) / (count + damping);
            }
        }
        scores
    }
}

impl Baseline for Bm25 {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Nodes
    }

    fn predict(&self, trial: &Trial) -> Result<Vec<Output>> {
        let select = |example: &Example| {
            let candidates = trial.candidates(example);
            let texts = candidates.iter().map(|&id| example.document.node(id).text()).collect_vec();
            let scored = candidates
                .into_iter()
                .zip(self.scores(example.question.as_deref().unwrap_or_default(), &texts));
            Output::Nodes(
                scored
                    .filter(|&(_, score)| score > 0.0)
                    .sorted_by(|a, b| b.1.total_cmp(&a.1))
                    .take(self.top)
                    .collect(),
            )
        };
        Ok(trial.examples.par_iter().map(select).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_match_a_hand_calculation() {
        // Lengths 4, 1 and 1, so the mean is 2. "cat" is in one text of three and "dog" in two.
        let scores = Bm25::default().scores("Cat, dog?", &["cat cat dog bird", "Dog.", "fish"]);
        let (cat, dog) = ((8.0f64 / 3.0).ln(), 1.6f64.ln());
        let expected = [cat * 4.4 / 4.1 + dog * 2.2 / 3.1, dog * 2.2 / 1.75, 0.0];
        assert!(
            scores.iter().zip(expected).all(|(score, expected)| (score - expected).abs() < 1e-12),
            "{scores:?}"
        );
    }
}
