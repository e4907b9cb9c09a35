use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ::bm25::{
    DefaultTokenizer, EmbedderBuilder, Embedding, Scorer, TokenEmbedder, TokenEmbedding, Tokenizer,
};
use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Baseline, BaselineInput};
use crate::Result;
use crate::support::lexer;
use crate::task::prediction::{Output, OutputKind};

/// The evidence candidates whose words best match the question's, by BM25 within the document.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Bm25 {
    /// How many nodes to select, of those that share a word with the question. Words are compared by
    /// their English stems, and stop words do not count.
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

impl Baseline for Bm25 {
    fn gives(&self, kind: &OutputKind) -> bool {
        *kind == OutputKind::Nodes
    }

    fn predict(&self, input: &BaselineInput) -> Result<Vec<Output>> {
        let examples = input.examples;
        let by_document = (0..examples.len())
            .into_group_map_by(|&number| Arc::as_ptr(&examples[number].document));
        let answer = |numbers: Vec<usize>| {
            let first = &examples[numbers[0]];
            let candidates = input.candidates(first);
            let texts = candidates.iter().map(|&id| first.document.node(id).text()).collect_vec();
            let mut index = Index::new(&texts, self);
            let select = |number: usize| {
                let question = examples[number].question.as_deref().unwrap_or_default();
                let hits = index.search(question, self.top).into_iter();
                let nodes = hits.map(|hit| (candidates[hit.text], f64::from(hit.score)));
                (number, Output::Nodes(nodes.collect()))
            };
            numbers.into_iter().map(select).collect_vec()
        };
        let groups = by_document.into_values().collect_vec();
        let mut outputs: Vec<_> = groups.into_par_iter().flat_map_iter(answer).collect();
        outputs.sort_by_key(|(number, _)| *number);
        Ok(outputs.into_iter().map(|(_, output)| output).collect())
    }
}

/// The English stems of a text's words, which are their own keys in the index.
struct Stems(DefaultTokenizer);

impl Default for Stems {
    fn default() -> Self {
        // The crate's own normalisation spells every script in ASCII, which merges unrelated words.
        Self(DefaultTokenizer::builder().normalization(false).build())
    }
}

impl Tokenizer for Stems {
    fn tokenize(&self, text: &str) -> Vec<String> {
        self.0.tokenize(&lexer::normalised(text))
    }
}

impl TokenEmbedder for Stems {
    type EmbeddingSpace = String;

    fn embed(stem: &str) -> String {
        stem.to_owned()
    }
}

/// A text by its position, and its score.
#[derive(Clone, Copy)]
struct Hit {
    text: usize,
    score: f32,
}

/// The highest score first, and of equals the first text.
fn rank(hits: &mut [Hit]) {
    hits.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.text.cmp(&b.text)));
}

struct Index {
    stems: Stems,
    scorer: Scorer<usize, String>,
    /// For each stem that was asked for, the texts that hold it, ranked by the score that it gives.
    postings: HashMap<String, Vec<Hit>>,
}

impl Index {
    fn new(texts: &[&str], settings: &Bm25) -> Self {
        let embedder =
            EmbedderBuilder::<Stems, _>::with_tokenizer_and_fit_to_corpus(Stems::default(), texts)
                .k1(settings.k1 as f32)
                .b(settings.b as f32)
                .build();
        let mut scorer = Scorer::new();
        for (position, text) in texts.iter().enumerate() {
            scorer.upsert(&position, embedder.embed(text));
        }
        Self { stems: Stems::default(), scorer, postings: HashMap::new() }
    }

    /// The `top` texts for a question, by Fagin's threshold algorithm. Scoring every text that shares
    /// a common word with it would cost the whole document for each question.
    fn search(&mut self, question: &str, top: usize) -> Vec<Hit> {
        let stems = self.stems.tokenize(question).into_iter().unique().collect_vec();
        for stem in &stems {
            self.postings.entry(stem.clone()).or_insert_with(|| {
                let matches = self.scorer.matches(&query([stem])).into_iter();
                let mut hits = matches.map(|it| Hit { text: it.id, score: it.score }).collect_vec();
                rank(&mut hits);
                hits
            });
        }
        let (query, lists) =
            (query(&stems), stems.iter().map(|it| &self.postings[it]).collect_vec());
        let (mut best, mut seen) = (Vec::<Hit>::new(), HashSet::new());
        for depth in 0.. {
            let heads = lists.iter().filter_map(|list| list.get(depth)).collect_vec();
            // An unseen text scores at most `bound`, and reaches it only at or after `earliest`.
            let Some(earliest) = heads.iter().map(|head| head.text).max() else { break };
            let bound = heads.iter().fold(0.0, |sum, head| sum + head.score);
            let is_safe =
                |last: &Hit| last.score > bound || (last.score == bound && last.text < earliest);
            if best.get(top - 1).is_some_and(is_safe) {
                break;
            }
            let unseen = heads.iter().map(|head| head.text).filter(|&text| seen.insert(text));
            best.extend(
                unseen.filter_map(|text| {
                    Some(Hit { text, score: self.scorer.score(&text, &query)? })
                }),
            );
            rank(&mut best);
            best.truncate(top);
        }
        best
    }
}

/// The scorer reads only a query's stems, and not their values.
fn query<'a>(stems: impl IntoIterator<Item = &'a String>) -> Embedding<String> {
    let token = |stem: &String| TokenEmbedding { index: stem.clone(), value: 1.0 };
    Embedding(stems.into_iter().map(token).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded_cases;

    fn search(question: &str, texts: &[&str]) -> Vec<Hit> {
        Index::new(texts, &Bm25::default()).search(question, 9)
    }

    #[test]
    fn scores_match_a_hand_calculation() {
        // Lengths 4, 1 and 1, so the mean is 2. "cat" is in one text of three and "dog" in two.
        let hits = search("The cats, or a dog?", &["cat cat dog bird", "Dog.", "the fish"]);
        let (cat, dog) = ((8.0f32 / 3.0).ln(), 1.6f32.ln());
        let expected = [cat * 4.4 / 4.1 + dog * 2.2 / 3.1, dog * 2.2 / 1.75];
        assert_eq!(hits.iter().map(|hit| hit.text).collect_vec(), [0, 1]);
        assert!(hits.iter().zip(expected).all(|(hit, score)| (hit.score - score).abs() < 1e-6));
    }

    #[test]
    fn scripts_without_spaces_match_by_character() {
        assert_eq!(search("保修多久？", &["请用干布清洁。", "整机保修两年。"])[0].text, 1);
        assert_eq!(search("รับประกันกี่ปี", &["ทำความสะอาด", "สินค้ารับประกันสองปี"])[0].text, 1);
    }

    proptest! {
        #![proptest_config(seeded_cases(100))]

        #[test]
        fn stopping_early_finds_what_scoring_every_text_finds(
            texts in prop::collection::vec("[u-x]( [u-x]){0,3}", 1..30),
            question in "[u-x]( [u-x]){0,2}",
            top in 1..4usize,
        ) {
            let texts = texts.iter().map(String::as_str).collect_vec();
            let mut index = Index::new(&texts, &Bm25::default());
            let stems = question.split(' ').unique().map(String::from).collect_vec();
            let matches = index.scorer.matches(&query(&stems)).into_iter();
            let mut all = matches.map(|it| Hit { text: it.id, score: it.score }).collect_vec();
            rank(&mut all);
            let found = index.search(&question, top).iter().map(|hit| hit.text).collect_vec();
            prop_assert_eq!(found, all.iter().take(top).map(|hit| hit.text).collect_vec());
        }
    }
}
