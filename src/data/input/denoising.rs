//! The objectives of pre-training, and the noise that they put into an input.

use std::ops::Range;

use rand::RngExt;
use rand::seq::{IndexedRandom, index};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ModelInput, Segment};
use crate::Seed;

/// What a backbone learns in pre-training.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Objective {
    /// T5's span corruption.
    Spans,
    /// BERT's objective, with this mask token.
    MaskedTokens(u32),
    NextToken,
}

/// The positions of the tokens of the document's nodes.
pub(crate) fn document_tokens(input: &ModelInput) -> Range<usize> {
    let ends = input.nodes.first().zip(input.nodes.last());
    ends.map_or(0..0, |(first, last)| first.tokens.start..last.tokens.end)
}

/// Each token of the document that has one before it, with the position of that one.
pub(crate) fn next_tokens(input: &ModelInput) -> Vec<(usize, u32)> {
    document_tokens(input).filter_map(|at| Some((at.checked_sub(1)?, input.ids[at]))).collect()
}

/// Which tokens pre-training hides. A causal model predicts every token, and has no use for this.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Noise {
    /// The share of tokens that are hidden.
    #[schemars(range(max = 0.5), extend("exclusiveMinimum" = 0))]
    density: f64,
    /// The mean length of a hidden span; each input draws one of these. Masked-token prediction
    /// hides single tokens.
    #[schemars(length(min = 1), inner(range(min = 1)))]
    mean_spans: Vec<usize>,
}

impl Default for Noise {
    fn default() -> Self {
        Self { density: 0.03, mean_spans: vec![4, 8, 12] }
    }
}

fn round(value: f64) -> usize {
    value.round_ties_even() as usize
}

impl Noise {
    /// How many of `maskable` tokens are hidden, and in how many spans.
    fn amounts(&self, maskable: usize, mean_span: usize) -> (usize, usize) {
        let hidden = round(self.density * maskable as f64).clamp(1, maskable - 1);
        (hidden, round(hidden as f64 / mean_span as f64).clamp(1, maskable - hidden))
    }

    fn largest_amounts(&self, max_tokens: usize) -> (usize, usize) {
        self.amounts(max_tokens, self.mean_spans.iter().copied().min().unwrap_or(1))
    }

    /// The number of sentinel tokens: as many as the structure paper's code adds, or more if short
    /// spans need more.
    pub fn sentinels(&self, max_tokens: usize) -> usize {
        let (hidden, spans) = self.largest_amounts(max_tokens);
        spans.max(2 * round(hidden as f64 / 5.0))
    }

    /// The most tokens that a target for an input of this length has.
    pub fn longest_target(&self, tokens: usize) -> usize {
        let (hidden, spans) = self.largest_amounts(tokens);
        hidden + spans + 1
    }

    /// Whether the input has a token to keep and one to hide before its end token.
    pub fn fits(input: &ModelInput) -> bool {
        input.ids.len() >= 3
    }

    /// Returns the input with some of the document's tokens hidden, and their positions and ids. As
    /// in BERT, a tenth of them stay and a tenth become another token, here one of the document's.
    pub fn mask(
        &self,
        input: &ModelInput,
        mask: u32,
        seed: Seed,
    ) -> (ModelInput, Vec<(usize, u32)>) {
        let (mut rng, mut masked, places) = (seed.rng(), input.clone(), document_tokens(input));
        let count = round(self.density * places.len() as f64).max(1);
        let chosen = index::sample(&mut rng, places.len(), count).into_iter();
        let hidden: Vec<_> =
            chosen.map(|it| (places.start + it, input.ids[places.start + it])).collect();
        for &(place, id) in &hidden {
            masked.ids[place] = match rng.random_range(0..10) {
                0 => id,
                1 => input.ids[rng.random_range(places.clone())],
                _ => mask,
            };
        }
        (masked, hidden)
    }

    /// Returns the input with spans replaced by sentinels, and the target: each sentinel followed
    /// by its span, and then the end token. The first token and the end token are never hidden.
    pub fn corrupt(
        &self,
        input: &ModelInput,
        first_sentinel: u32,
        seed: Seed,
    ) -> (ModelInput, Vec<u32>) {
        let mut rng = seed.rng();
        let maskable = input.ids.len() - 1;
        let (hidden, spans) =
            self.amounts(maskable, self.mean_spans.choose(&mut rng).copied().unwrap_or(1));
        let mut partition = |total: usize| {
            let mut ends: Vec<_> =
                index::sample(&mut rng, total - 1, spans - 1).iter().map(|cut| cut + 1).collect();
            ends.extend([0, total]);
            ends.sort_unstable();
            ends.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>()
        };
        let lengths = partition(maskable - hidden).into_iter().zip(partition(hidden));

        let mut corrupted =
            ModelInput { signals: vec![Vec::new(); input.signals.len()], ..ModelInput::default() };
        let (mut target, mut position) = (Vec::new(), 0);
        let mut append = |kept: Range<usize>, unlabelled: u32| {
            corrupted.ids.extend(&input.ids[kept.clone()]);
            corrupted.ids.push(unlabelled);
            for (rows, original) in corrupted.signals.iter_mut().zip(&input.signals) {
                rows.extend(&original[kept.clone()]);
                rows.push(0);
            }
        };
        for (sentinel, (kept, span)) in (first_sentinel..).zip(lengths) {
            append(position..position + kept, sentinel);
            target.push(sentinel);
            target.extend(&input.ids[position + kept..][..span]);
            position += kept + span;
        }
        let end = input.ids[maskable];
        append(position..position, end);
        target.push(end);
        // Without a question, all tokens have the same type.
        corrupted.token_types =
            input.token_types.iter().copied().take(corrupted.ids.len()).collect();
        corrupted.segments = vec![Segment { tokens: corrupted.ids.len(), ..input.segments[0] }];
        (corrupted, target)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SENTINEL: u32 = 1_000_000;

    fn input(tokens: usize) -> ModelInput {
        ModelInput {
            ids: (0..tokens as u32).collect(),
            signals: vec![(1..tokens as u32).chain([0]).collect()],
            segments: vec![Segment { tokens, globals: 1 }],
            ..ModelInput::default()
        }
    }

    #[test]
    fn only_the_documents_tokens_are_masked_or_predicted() {
        let node = crate::document::Document::of_paragraphs("d", &["a"]).unwrap().root();
        let span =
            crate::data::input::NodeSpan { node, tokens: 2..1002, anchor: 2, is_candidate: true };
        let input = ModelInput { nodes: vec![span], ..input(1005) };
        let noise = Noise { density: 0.3, ..Noise::default() };
        let (mut masked, hidden) = noise.mask(&input, SENTINEL, Seed(0));
        assert_eq!(hidden.len(), 300);
        assert!((220..260).contains(&masked.ids.iter().filter(|&&id| id == SENTINEL).count()));
        assert!(hidden.iter().all(|(place, _)| (2..1002).contains(place)));
        hidden.iter().for_each(|&(place, id)| masked.ids[place] = id);
        assert_eq!(masked, input);
        assert!(next_tokens(&input).into_iter().eq((2..1002).map(|id| (id as usize - 1, id))));
    }

    #[test]
    fn sentinel_counts_are_the_authors() {
        assert_eq!([16384, 8192].map(|tokens| Noise::default().sentinels(tokens)), [196, 98]);
    }

    #[test]
    fn three_percent_are_hidden_in_spans_of_each_mean_length() {
        let spans = (0..30).map(|seed| {
            let (_, target) = Noise::default().corrupt(&input(1001), SENTINEL, Seed(seed));
            let spans = target.iter().filter(|&&id| id >= SENTINEL).count();
            assert_eq!(target.len() - spans - 1, 30);
            spans
        });
        // 30/4, 30/8 and 30/12, with halves rounded to even.
        assert_eq!(spans.collect::<std::collections::BTreeSet<_>>(), [2, 4, 8].into());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded_cases(200))]

        #[test]
        fn the_target_restores_the_input(tokens in 3usize..3000, density in 0.01..0.5, mean in 1usize..13, seed: u64) {
            let (noise, original) = (Noise { density, mean_spans: vec![mean] }, input(tokens));
            let (corrupted, target) = noise.corrupt(&original, SENTINEL, Seed(seed));
            let mut spans = target[..target.len() - 1].split(|&id| id >= SENTINEL).skip(1);
            let mut restored: Vec<u32> = Vec::new();
            for (&id, &row) in corrupted.ids.iter().zip(&corrupted.signals[0]) {
                if id >= SENTINEL {
                    let span = spans.next().unwrap();
                    prop_assert!(row == 0 && !span.is_empty() && ((id - SENTINEL) as usize) < noise.sentinels(tokens));
                    restored.extend(span);
                } else {
                    prop_assert_eq!(row, original.signals[0][id as usize]);
                    restored.push(id);
                }
            }
            prop_assert_eq!(&restored, &original.ids);
            prop_assert_eq!((corrupted.ids[0], corrupted.ids.last()), (0, original.ids.last()));
            prop_assert!(target.len() <= noise.longest_target(tokens));
        }
    }
}
