//! Splits text into letters, numbers and symbols, for comparing what people have typed.

use std::sync::LazyLock;

use regex::{Regex, regex};
use unicode_normalization::UnicodeNormalization;

/// The letters of the scripts that put no spaces between words.
const UNSPACED: &str = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]&&[\p{L}\p{Nl}]]";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// A run of letters.
    Letters,
    /// One letter of a script without spaces, with its marks.
    Character,
    /// A complete number with its sign, decimals and exponent, or a fraction or a time of day.
    Number,
    /// A mathematical, currency or other symbol, as opposed to punctuation.
    Symbol,
}

#[derive(Debug)]
pub(crate) struct Lexeme<'a> {
    pub kind: Kind,
    pub text: String,
    /// The spaces and punctuation since the previous lexeme.
    pub gap: &'a str,
}

/// The text in lower case, with one spelling for characters that have several.
pub(crate) fn normalised(text: &str) -> String {
    let folded = if text.is_ascii() { text.to_lowercase() } else { folded(text).to_lowercase() };
    folded.replace("<=", "≤").replace(">=", "≥").replace("+/-", "±")
}

fn folded(text: &str) -> String {
    // NFKC alone would turn 10⁶ into 106, 1½ into 11/2, and Kettle™ into KettleTM.
    let (mut guarded, mut was_raised) = (String::new(), false);
    for character in text.chars() {
        let is_raised = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻".contains(character);
        match character {
            _ if is_raised && !was_raised => guarded.extend(['^', character]),
            '¼'..='¾' | '⅐'..='⅞' => guarded.extend([' ', character]),
            'º' => guarded.push('°'),
            '™' | '®' | '©' => guarded.push(' '),
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => {}
            _ => guarded.push(character),
        }
        was_raised = is_raised;
    }
    let plain = |character| match character {
        '−' | '‐' | '‒' | '–' => '-',
        '⁄' => '/',
        '’' | 'ʼ' => '\'',
        other => other,
    };
    guarded.nfkc().map(plain).collect()
}

/// The lexemes of a [`normalised`] text.
pub(crate) fn lexemes(text: &str) -> Vec<Lexeme<'_>> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let number = r"\d+(?:[.,:/]\d+)*(?:[e^][-+]?\d+)?";
        let letters = format!(r"[[\p{{L}}\p{{M}}\p{{Nl}}\p{{No}}]--{UNSPACED}]+");
        let symbol = r"[[\p{Sc}\p{Sm}\p{So}%‰#\-]--[|°]]";
        Regex::new(&format!(r"{number}|{UNSPACED}\p{{M}}*|{letters}|{symbol}"))
            .expect("a valid pattern")
    });
    let letter = regex!(r"^[\p{L}\p{M}\p{Nl}\p{No}]");

    let (mut lexemes, mut end) = (Vec::<Lexeme>::new(), 0);
    for found in PATTERN.find_iter(text) {
        let (before, own, after) = (&text[..found.start()], found.as_str(), &text[found.end()..]);
        let gap = &text[end..found.start()];
        let (kind, own) = if own.starts_with(is_unspaced) {
            (Kind::Character, own.to_owned())
        } else if letter.is_match(own) {
            (Kind::Letters, own.to_owned())
        } else if own.starts_with(char::is_numeric) {
            (Kind::Number, number(before, own))
        } else {
            let is_punctuation = match own {
                // As in the grade A- and the language C#.
                "-" | "#" => {
                    let is_short =
                        |last: &Lexeme| last.kind == Kind::Letters && last.text.len() <= 2;
                    !(gap.is_empty() && lexemes.last().is_some_and(is_short))
                        || after.starts_with(|next: char| next.is_alphanumeric() || next == '-')
                }
                "+" => can_precede_sign(before) && after.starts_with(char::is_numeric),
                _ => false,
            };
            if is_punctuation {
                continue;
            }
            (Kind::Symbol, own.to_owned())
        };
        lexemes.push(Lexeme { kind, text: own, gap });
        end = found.end();
    }
    lexemes
}

fn is_unspaced(character: char) -> bool {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(UNSPACED).expect("a valid pattern"));
    !character.is_ascii() && PATTERN.is_match(character.encode_utf8(&mut [0; 4]))
}

/// Whether a dash after `before` is a minus sign, and not a hyphen as in `3-5` or `covid-19`.
fn can_precede_sign(before: &str) -> bool {
    !before.ends_with(|last: char| {
        (last.is_alphanumeric() && !is_unspaced(last)) || "%°)]-.".contains(last)
    })
}

/// `digits` without thousands separators, and with any sign or decimal point that ends `before`.
fn number(before: &str, digits: &str) -> String {
    let grouped = regex!(r"^[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$");
    let starts_number = |rest: &&str| can_precede_sign(rest.strip_suffix('-').unwrap_or(rest));
    let (zero, before) = match before.strip_suffix('.').filter(starts_number) {
        Some(rest) => ("0.", rest),
        None => ("", before),
    };
    let before = before.strip_suffix(['$', '€', '£', '¥']).unwrap_or(before);
    let sign = if before.strip_suffix('-').is_some_and(can_precede_sign) { "-" } else { "" };
    let separator = if grouped.is_match(digits) { ',' } else { '+' };
    format!("{sign}{zero}{}", digits.replace(separator, ""))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn numbers_stay_whole_and_keep_their_signs() {
        for (text, expected) in [
            ("From −18 °C to +5°C.", "from -18 c to 5 c"),
            ("3–5 days, COVID-19, 5%-10%", "3 5 days covid 19 5 % 10 %"),
            ("1,250.50 or 1,5 or -.5 or -$3", "1250.50 or 1,5 or -0.5 or $ -3"),
            ("10⁶, 10^6, 10⁻³, 1e-5, 1½, CO₂", "10^6 10^6 10^-3 1e-5 1 1/2 co 2"),
            ("温度为－５度。", "温 度 为 -5 度"),
            ("p <= 0.05 in C# | A- | e-mail™", "p ≤ 0.05 in c # a - e mail"),
        ] {
            let text = normalised(text);
            assert_eq!(lexemes(&text).iter().map(|lexeme| &lexeme.text).join(" "), expected);
        }
    }
}
