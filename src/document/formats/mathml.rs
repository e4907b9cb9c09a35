//! MathML on one line, as one would type it: `x_i^2 = (a + b)/2`.

use itertools::Itertools;

/// Elements that hold another encoding of the formula, or that only take up space.
pub(super) const UNSEEN: [&str; 3] = ["annotation", "annotation-xml", "mphantom"];
/// Stands for `mprescripts` among its siblings, until their parent is joined.
const PRESCRIPTS: &str = " ";
/// Operators that are written with a space on each side.
const RELATIONS: &str = "=≠<>≤≥≈≡∈∉⊂⊆→⇒⇔⟹⟺↦+×";

/// An element as text, given its tag, its attributes and the texts of its children.
pub(super) fn join<'a>(
    element: &str,
    attribute: impl Fn(&str) -> Option<&'a str>,
    parts: &[String],
) -> String {
    match (element, parts) {
        ("msub" | "munder", [base, low]) => format!("{}_{}", base.trim(), grouped(low)),
        ("mover", [base, accent]) if !accent.contains(char::is_alphanumeric) => {
            format!("{}{}", grouped(base), accent.trim())
        }
        ("msup" | "mover", [base, high]) => format!("{}^{}", base.trim(), grouped(high)),
        ("msubsup" | "munderover", [base, low, high]) => {
            format!("{}_{}^{}", base.trim(), grouped(low), grouped(high))
        }
        ("mmultiscripts", [base, scripts @ ..]) => {
            let mut sides = scripts.split(|part| part == PRESCRIPTS).map(|side| {
                let marked =
                    ["_", "^"].iter().cycle().zip(side).filter(|(_, part)| !part.is_empty());
                marked.map(|(mark, part)| format!("{mark}{}", grouped(part))).join("")
            });
            let after = sides.next().unwrap_or_default();
            format!("{} {base}{after}", sides.join(""))
        }
        ("mprescripts", _) => PRESCRIPTS.to_owned(),
        ("mfrac", [above, below]) => format!("{}/{}", grouped(above), grouped(below)),
        ("mroot", [base, index]) => format!("{}^(1/{})", grouped(base), grouped(index)),
        ("msqrt", _) => format!("√{}", grouped(&side_by_side(parts))),
        ("mfenced", _) => {
            let (open, close) =
                (attribute("open").unwrap_or("("), attribute("close").unwrap_or(")"));
            let separator = attribute("separators").unwrap_or(",").trim().chars().take(1).join("");
            format!("{open}{}{close}", parts.join(&(separator + " ")))
        }
        ("mtable", _) => parts.join("; "),
        ("mtr", _) => {
            parts.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty()).join(", ")
        }
        ("mspace", _) => " ".to_owned(),
        ("mo", [sign]) if RELATIONS.contains(sign.as_str()) => format!(" {sign} "),
        // Function application, and the invisible times, comma and plus.
        ("mo", _) => parts
            .concat()
            .replace('\u{2061}', " ")
            .replace(['\u{2062}', '\u{2063}', '\u{2064}'], ""),
        _ => side_by_side(parts),
    }
}

/// A space shows where a script or a fraction ends or begins: `A^T B`, `1 1/2`.
fn side_by_side(parts: &[String]) -> String {
    let mut text = parts.first().cloned().unwrap_or_default();
    for (before, part) in parts.iter().tuple_windows() {
        let last_word = before.rsplit(' ').next().unwrap_or_default();
        let is_mixed_number = before.ends_with(|c: char| c.is_ascii_digit())
            && part.starts_with(|c: char| c.is_ascii_digit())
            && part.contains('/');
        if is_mixed_number
            || last_word.contains(['^', '_', '/'])
                && part.starts_with(|c: char| c.is_alphanumeric() || c == '(')
        {
            text.push(' ');
        }
        text.push_str(part);
    }
    text
}

/// Puts `part` in parentheses, unless it is one character, one word or one signed number.
pub(super) fn grouped(part: &str) -> String {
    let part = part.trim();
    let unsigned = part.strip_prefix(['-', '−']).unwrap_or(part);
    let inside = part.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let has_brackets = inside.is_some_and(|inside| !inside.contains(['(', ')']));
    if has_brackets || part.chars().count() == 1 || unsigned.chars().all(char::is_alphanumeric) {
        part.to_owned()
    } else {
        format!("({part})")
    }
}
