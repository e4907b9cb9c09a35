//! SQuAD's way of comparing answers.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// Python's `\w`, which unlike Rust's has numbers such as `½` but no combining marks.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\p{L}\p{N}_]+").expect("a valid pattern"));

/// Lower-cased words without ASCII punctuation and articles.
fn normalised_words(text: &str) -> Vec<String> {
    let bare = text.to_lowercase().replace(|character: char| character.is_ascii_punctuation(), "");
    let without_articles = WORD.replace_all(&bare, |word: &regex::Captures| match &word[0] {
        "a" | "an" | "the" => " ".to_owned(),
        other => other.to_owned(),
    });
    // Python also splits at the four ASCII separator controls.
    let is_space =
        |character: char| character.is_whitespace() || ('\x1c'..='\x1f').contains(&character);
    without_articles.split(is_space).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// The F1 of `common` items out of `predicted` and `gold` ones; 0 if none is common.
pub(super) fn f1(common: usize, predicted: usize, gold: usize) -> f64 {
    if common == 0 { 0.0 } else { 2.0 * common as f64 / (predicted + gold) as f64 }
}

/// The F1 of two texts as multisets of words.
pub(super) fn word_f1(predicted: &str, gold: &str) -> f64 {
    let (predicted, gold) = (normalised_words(predicted), normalised_words(gold));
    let in_gold = gold.iter().counts();
    let common = predicted
        .iter()
        .counts()
        .into_iter()
        .map(|(word, count)| count.min(*in_gold.get(word).unwrap_or(&0)));
    f1(common.sum(), predicted.len(), gold.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_goes_before_articles() {
        assert_eq!(normalised_words("The state-of-the-art, a Theory"), ["stateoftheart", "theory"]);
        assert_eq!(normalised_words("an–a “the” a½"), ["–", "“", "”", "a½"]);
    }

    #[test]
    fn repeated_words_count_as_often_as_both_have_them() {
        // Precision 2/4, recall 2/3.
        assert!((word_f1("x x x y", "x x z") - 4.0 / 7.0).abs() < 1e-12);
        assert_eq!(word_f1("the", "a"), 0.0);
    }
}
