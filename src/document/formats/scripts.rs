//! Superscripts and subscripts as plain text: `10^6`, `x_i`, `H2O`.

use super::mathml::grouped;

pub(super) struct Script {
    pub is_raised: bool,
    pub text: String,
}

impl Script {
    /// The script as it is typed after the character `base`. Without a mark, 10³ would read as 103.
    /// Ordinals, signs such as ® and the 2 of H₂O need no mark.
    pub fn marked(self, base: Option<char>) -> String {
        let Self { is_raised, text } = self;
        let needs_mark = if is_raised {
            let is_ordinal = ["st", "nd", "rd", "th"].contains(&&*text.to_lowercase());
            !is_ordinal && text.contains(char::is_alphanumeric) && !text.starts_with('[')
        } else {
            let is_count = text.chars().all(|character| character.is_ascii_digit());
            base.is_some_and(|base| {
                base.is_numeric() || (base.is_alphabetic() || base == ')') && !is_count
            })
        };
        let mark = if is_raised { '^' } else { '_' };
        if needs_mark { format!("{mark}{}", grouped(&text)) } else { text }
    }
}

/// Whether a space must show where a script ends, as in `log2 8` and `x^n y`.
pub(super) fn run_together(last: char, next: char) -> bool {
    last.is_ascii_digit() && next.is_ascii_digit()
        || last.is_ascii_alphabetic() && next.is_ascii_alphabetic()
}
