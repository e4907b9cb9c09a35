//! ROUGE's F-measures, as Google's `rouge-score` gives them with `use_stemmer=True`.

use itertools::Itertools;
use nltk_porter::{Mode, PorterStemmer};

use super::text::f1;

pub(crate) const NAMES: [&str; 3] = ["rouge1", "rouge2", "rougeL"];

/// Each of [`NAMES`], against whichever of `golds` gives its best score.
pub(crate) fn score<'a>(predicted: &str, golds: impl Iterator<Item = &'a String>) -> [f64; 3] {
    let predicted = tokens(predicted);
    golds.map(|gold| tokens(gold)).fold([0.0; 3], |best, gold| {
        let longest = f1(longest_common(&predicted, &gold), predicted.len(), gold.len());
        let own = [overlap(&predicted, &gold, 1), overlap(&predicted, &gold, 2), longest];
        std::array::from_fn(|index| own[index].max(best[index]))
    })
}

/// Only ASCII letters and digits count, and only words of more than three of them are stemmed.
pub(crate) fn tokens(text: &str) -> Vec<String> {
    let (stemmer, text) = (PorterStemmer::new(Mode::Nltk), text.to_lowercase());
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    words.map(|word| if word.len() > 3 { stemmer.stem(word) } else { word.to_owned() }).collect()
}

fn overlap(predicted: &[String], gold: &[String], size: usize) -> f64 {
    let [own, other] = [predicted, gold].map(|words| words.windows(size));
    let (in_gold, sizes) = (other.clone().counts(), (own.len(), other.len()));
    let shared = own.counts().into_iter().map(|(it, n)| n.min(*in_gold.get(it).unwrap_or(&0)));
    f1(shared.sum(), sizes.0, sizes.1)
}

/// The length of the longest common subsequence, with one row of the table in memory.
fn longest_common(one: &[String], other: &[String]) -> usize {
    let mut row = vec![0; other.len() + 1];
    for word in one {
        let mut diagonal = 0;
        for (index, own) in other.iter().enumerate() {
            let length = if word == own { diagonal + 1 } else { row[index].max(row[index + 1]) };
            diagonal = std::mem::replace(&mut row[index + 1], length);
        }
    }
    row[other.len()]
}
