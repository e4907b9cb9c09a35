//! Answer normalisation: SQuAD's for the published metrics, and a stricter one for users' tasks.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use crate::support::lexer::{self, Kind, Lexeme};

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

/// A normalised text. Two texts are an exact match if their words are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Words(Vec<String>);

impl Words {
    /// The normalisation of SQuAD's script, under which `1.5` is `15` and `-5` is `5`.
    pub fn squad(text: &str) -> Self {
        Self(normalised_words(text))
    }

    /// Ignores letter case, articles and punctuation too, but numbers and symbols count, and so
    /// does each character of a script without spaces. Only a blank text has no words.
    pub fn of(text: &str) -> Self {
        let text = lexer::normalised(text);
        let lexemes = lexer::lexemes(&text);
        let (mut words, mut is_in_word) = (Vec::<String>::new(), false);
        for (index, lexeme) in lexemes.iter().enumerate() {
            let continues = is_in_word && is_attached(&lexemes[index - 1], lexeme);
            match words.last_mut().filter(|_| continues) {
                Some(word) => word.push_str(&lexeme.text),
                None if is_article(lexeme, lexemes.get(index + 1)) => {}
                None => words.push(lexeme.text.clone()),
            }
            is_in_word = continues || lexeme.kind == Kind::Letters;
        }
        if words.is_empty() {
            words.extend(text.split_whitespace().map(String::from));
        }
        Self(words)
    }

    /// The F1 of the two texts' words as multisets.
    pub fn f1(&self, gold: &Self) -> f64 {
        let (own, in_gold) = (self.0.iter().counts(), gold.0.iter().counts());
        let common =
            own.into_iter().map(|(word, count)| count.min(*in_gold.get(word).unwrap_or(&0)));
        f1(common.sum(), self.0.len(), gold.0.len())
    }
}

/// How a text becomes the words that are compared.
pub(crate) type Tokenize = fn(&str) -> Words;

/// Whether the two lexemes are parts of one word, as in `e-mail`, `U.S.` and `COVID-19`.
fn is_attached(previous: &Lexeme, next: &Lexeme) -> bool {
    let are_joinable = matches!(
        (previous.kind, next.kind),
        (Kind::Letters, Kind::Letters | Kind::Number) | (Kind::Number, Kind::Letters)
    );
    are_joinable && ["", "-", "'", ".", "_", "&"].contains(&next.gap)
}

/// An article stands before another word, unlike the answer `A` or `vitamin A`.
fn is_article(lexeme: &Lexeme, next: Option<&Lexeme>) -> bool {
    ["a", "an", "the"].contains(&lexeme.text.as_str())
        && next.is_some_and(|next| next.gap.starts_with(char::is_whitespace))
}

/// SQuAD's F1.
pub(super) fn word_f1(predicted: &str, gold: &str) -> f64 {
    Words::squad(predicted).f1(&Words::squad(gold))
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
    fn own_answers_differ_by_their_numbers_and_signs() {
        for (one, other) in [
            ("15 metres", "1.5 metres"),
            ("15", "1,5"),
            ("5", ".5"),
            ("5 degrees", "-5 degrees"),
            ("35 days", "3-5 days"),
            ("12", "1/2"),
            ("1030", "10:30"),
            ("106", "10⁶"),
            ("v1.10", "v11.0"),
            ("< 5", "> 5"),
            ("$5", "€5"),
            ("5", "5%"),
            ("C", "C++"),
            ("A+", "A-"),
            ("vitamin", "vitamin A"),
            ("A", ""),
            ("?", ""),
            ("?", "!"),
        ] {
            assert!(Words::of(one).f1(&Words::of(other)) < 1.0, "{one} and {other}");
            assert!(Words::of(one) != Words::of(other), "{one} and {other}");
        }
    }

    #[test]
    fn own_answers_agree_whatever_their_spelling() {
        for (one, other) in [
            ("-18 degrees", "−18 degrees"),
            ("3-5 days", "3 – 5 days."),
            ("1,000 kg", "1000kg"),
            ("0.5", ".5"),
            ("+5 %", "5%"),
            ("10^6", "10⁶"),
            ("１２个月。", "12 个月"),
            ("The “Café”", "cafe\u{301}"),
            ("the U.S. e-mail", "US email"),
            ("it’s COVID-19", "its covid19"),
        ] {
            assert_eq!(Words::of(one).0, Words::of(other).0);
        }
    }

    #[test]
    fn scripts_without_spaces_are_compared_by_character() {
        // Precision 1, and recall 4/6, 2/4 and 3/5.
        for (predicted, gold, f1) in [
            ("保修两年", "整机保修两年", 0.8),
            ("2年", "2年です", 2.0 / 3.0),
            ("สอง", "สองวัน", 0.75),
        ] {
            assert!((Words::of(predicted).f1(&Words::of(gold)) - f1).abs() < 1e-12, "{gold}");
        }
    }

    #[test]
    fn repeated_words_count_as_often_as_both_have_them() {
        // Precision 2/4, recall 2/3.
        assert!((word_f1("x x x y", "x x z") - 4.0 / 7.0).abs() < 1e-12);
        assert_eq!(word_f1("the", "a"), 0.0);
    }
}
