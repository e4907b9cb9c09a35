//! The labels of the items of ordered lists: `3.`, `c.` and `iii.`.

#[derive(Clone, Copy)]
pub(super) enum Numbering {
    /// A bullet, or no mark at all.
    None,
    Decimal,
    Letters {
        is_upper: bool,
    },
    Roman {
        is_upper: bool,
    },
}

const ROMAN_DIGITS: [[&str; 10]; 3] = [
    ["", "c", "cc", "ccc", "cd", "d", "dc", "dcc", "dccc", "cm"],
    ["", "x", "xx", "xxx", "xl", "l", "lx", "lxx", "lxxx", "xc"],
    ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"],
];

impl Numbering {
    /// By a value of HTML's `type`, CSS's `list-style-type` or JATS's `list-type`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "none" | "disc" | "circle" | "square" => Self::None,
            "1" | "decimal" | "decimal-leading-zero" | "order" => Self::Decimal,
            "a" | "lower-alpha" | "lower-latin" | "alpha-lower" => {
                Self::Letters { is_upper: false }
            }
            "A" | "upper-alpha" | "upper-latin" | "alpha-upper" => Self::Letters { is_upper: true },
            "i" | "lower-roman" | "roman-lower" => Self::Roman { is_upper: false },
            "I" | "upper-roman" | "roman-upper" => Self::Roman { is_upper: true },
            _ => return None,
        })
    }

    /// As in CSS, a number that letters or Roman numerals cannot express is written in digits.
    pub fn label(self, number: i32) -> Option<String> {
        let (text, is_upper) = match (self, usize::try_from(number).unwrap_or(0)) {
            (Self::None, _) => return None,
            (Self::Letters { is_upper }, mut rest @ 1..) => {
                let mut text = String::new();
                while rest > 0 {
                    text.insert(0, char::from(b'a' + ((rest - 1) % 26) as u8));
                    rest = (rest - 1) / 26;
                }
                (text, is_upper)
            }
            (Self::Roman { is_upper }, n @ 1..4000) => {
                let [hundreds, tens, ones] = &ROMAN_DIGITS;
                let parts = [
                    &"m".repeat(n / 1000),
                    hundreds[n / 100 % 10],
                    tens[n / 10 % 10],
                    ones[n % 10],
                ];
                (parts.concat(), is_upper)
            }
            _ => (number.to_string(), false),
        };
        Some(if is_upper { text.to_uppercase() } else { text } + ".")
    }
}
