//! A BM25 index over texts, built once and searched any number of times, from any thread.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{LazyLock, OnceLock};

use bm25::{
    DefaultTokenizer, EmbedderBuilder, Embedding, Scorer, TokenEmbedder, TokenEmbedding, Tokenizer,
};
use itertools::Itertools;

use super::lexer;

/// The usual saturation of term frequency.
pub(crate) const K1: f64 = 1.2;
/// The usual strength of length normalisation.
pub(crate) const B: f64 = 0.75;

/// Compares words by their English stems, and ignores stop words.
pub(crate) struct Bm25Index {
    scorer: Scorer<usize, u64>,
    /// For each stem, the texts that hold it, ranked by that stem's score. A list is made on first
    /// use.
    postings: HashMap<u64, OnceLock<Vec<Hit>>>,
}

/// The stems of a text with spaces between them, which is what an index is built from.
pub(crate) fn stems(text: &str) -> String {
    // The crate's own normalisation spells every script in ASCII, which merges unrelated words.
    static STEMMER: LazyLock<DefaultTokenizer> =
        LazyLock::new(|| DefaultTokenizer::builder().normalization(false).build());
    STEMMER.tokenize(&lexer::normalised(text)).join(" ")
}

#[derive(Clone, Copy)]
pub(crate) struct Hit {
    /// The text's position among those that the index was built from.
    pub text: usize,
    pub score: f32,
}

impl Bm25Index {
    pub fn new(texts: &[&str], k1: f64, b: f64) -> Self {
        let stemmed = texts.iter().map(|text| stems(text)).collect_vec();
        Self::of_stems(&stemmed.iter().map(String::as_str).collect_vec(), k1, b)
    }

    /// Takes the [`stems`] of each text.
    pub fn of_stems(texts: &[&str], k1: f64, b: f64) -> Self {
        let embedder = EmbedderBuilder::<Stems, _>::with_tokenizer_and_fit_to_corpus(Stems, texts)
            .k1(k1 as f32)
            .b(b as f32)
            .build();
        let (mut scorer, mut postings) = (Scorer::new(), HashMap::new());
        for (position, text) in texts.iter().enumerate() {
            let embedding = embedder.embed(text);
            postings.extend(embedding.indices().map(|&stem| (stem, OnceLock::new())));
            scorer.upsert(&position, embedding);
        }
        Self { scorer, postings }
    }

    pub fn search(&self, query: &str, top: usize) -> Vec<Hit> {
        self.search_among(query, top, |_| true)
    }

    /// The texts that hold `word`.
    pub fn holding(&self, word: &str) -> impl Iterator<Item = usize> {
        let list = keys_of(word).first().and_then(|stem| self.list(stem));
        list.into_iter().flatten().map(|hit| hit.text)
    }

    fn list(&self, stem: &u64) -> Option<&Vec<Hit>> {
        Some(self.postings.get(stem)?.get_or_init(|| self.ranked([stem])))
    }

    /// The best `top` of the wanted texts that share a stem with `query`, best first. Ties go to the
    /// earlier text.
    ///
    /// This is Fagin's threshold algorithm. Scoring every text that shares a common word with the
    /// query would make each search as slow as the whole index is large.
    pub fn search_among(
        &self,
        query: &str,
        top: usize,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Vec<Hit> {
        let Some(last_place) = top.checked_sub(1) else { return Vec::new() };
        let stems = keys_of(query);
        let lists = stems.iter().filter_map(|stem| self.list(stem)).collect_vec();
        let query = embedding_of(&stems);
        let (mut best, mut seen) = (Vec::<Hit>::new(), HashSet::new());
        for depth in 0.. {
            let heads = lists.iter().filter_map(|list| list.get(depth)).collect_vec();
            // An unseen text scores at most `bound`, and reaches it only at or after `earliest`.
            let Some(earliest) = heads.iter().map(|head| head.text).max() else { break };
            let bound = heads.iter().fold(0.0, |sum, head| sum + head.score);
            let is_final =
                |last: &Hit| last.score > bound || (last.score == bound && last.text < earliest);
            if best.get(last_place).is_some_and(is_final) {
                break;
            }
            let unseen = heads
                .iter()
                .map(|head| head.text)
                .filter(|&text| is_wanted(text) && seen.insert(text));
            let hit = |text| Some(Hit { text, score: self.scorer.score(&text, &query)? });
            best.extend(unseen.filter_map(hit));
            rank(&mut best);
            best.truncate(top);
        }
        best
    }

    /// Every text that holds any of `stems`, best first.
    fn ranked<'a>(&self, stems: impl IntoIterator<Item = &'a u64>) -> Vec<Hit> {
        let matches = self.scorer.matches(&embedding_of(stems)).into_iter();
        let mut hits = matches.map(|it| Hit { text: it.id, score: it.score }).collect_vec();
        rank(&mut hits);
        hits
    }
}

fn rank(hits: &mut [Hit]) {
    hits.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.text.cmp(&b.text)));
}

/// A query for the scorer, which reads only the stems and not their values.
fn embedding_of<'a>(stems: impl IntoIterator<Item = &'a u64>) -> Embedding<u64> {
    let token = |&index: &u64| TokenEmbedding { index, value: 1.0 };
    Embedding(stems.into_iter().map(token).collect())
}

fn keys_of(query: &str) -> Vec<u64> {
    stems(query).split_whitespace().map(Stems::embed).unique().collect()
}

/// Reads the output of [`stems`]. A 64-bit hash of each takes far less memory than its text.
struct Stems;

impl Tokenizer for Stems {
    fn tokenize(&self, stems: &str) -> Vec<String> {
        stems.split_whitespace().map(String::from).collect()
    }
}

impl TokenEmbedder for Stems {
    type EmbeddingSpace = u64;

    fn embed(stem: &str) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(stem)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded_cases;

    fn search(query: &str, texts: &[&str]) -> Vec<Hit> {
        Bm25Index::new(texts, K1, B).search(query, 9)
    }

    fn positions(hits: &[Hit]) -> Vec<usize> {
        hits.iter().map(|hit| hit.text).collect()
    }

    #[test]
    fn scores_match_a_hand_calculation() {
        // Lengths 4, 1 and 1, so the mean is 2. "cat" is in one text of three and "dog" in two.
        let hits = search("The cats, or a dog?", &["cat cat dog bird", "Dog.", "the fish"]);
        let (cat, dog) = ((8.0f32 / 3.0).ln(), 1.6f32.ln());
        let expected = [cat * 4.4 / 4.1 + dog * 2.2 / 3.1, dog * 2.2 / 1.75];
        assert_eq!(positions(&hits), [0, 1]);
        assert!(hits.iter().zip(expected).all(|(hit, score)| (hit.score - score).abs() < 1e-6));
    }

    #[test]
    fn scripts_without_spaces_match_by_character() {
        assert_eq!(search("保修多久？", &["请用干布清洁。", "整机保修两年。"])[0].text, 1);
        assert_eq!(search("รับประกันกี่ปี", &["ทำความสะอาด", "สินค้ารับประกันสองปี"])[0].text, 1);
    }

    #[test]
    fn threads_share_an_index_and_a_search_may_find_nothing() {
        let index = &Bm25Index::new(&["red fox", "", "fox", "red hen"], K1, B);
        std::thread::scope(|scope| {
            for (query, top, expected) in [
                ("foxes", 9, &[2, 0][..]),
                ("red owl", 1, &[0]),
                ("owl", 9, &[]),
                ("the", 9, &[]),
                ("fox", 0, &[]),
            ] {
                scope.spawn(move || assert_eq!(positions(&index.search(query, top)), expected));
            }
        });
        assert!(search("fox", &[]).is_empty());
    }

    proptest! {
        #![proptest_config(seeded_cases(100))]

        #[test]
        fn stopping_early_finds_what_scoring_every_text_finds(
            texts in prop::collection::vec("[u-x]( [u-x]){0,3}", 1..30),
            query in "[u-x]( [u-x]){0,2}",
            top in 1..12usize,
        ) {
            let index = Bm25Index::new(&texts.iter().map(String::as_str).collect_vec(), K1, B);
            let mut all = index.ranked(&keys_of(&query));
            all.truncate(top);
            prop_assert_eq!(positions(&index.search(&query, top)), positions(&all));
        }
    }
}
