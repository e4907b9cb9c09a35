//! MathML on one line, as one would type it: `x_i^2 = (a + b)/2`.

use itertools::Itertools;
use scraper::{ElementRef, Html};

use super::edit::{Edit, rewrite};
use super::parser;
use super::tree::{Step, Then, name, selector, walk};

/// Second renderings of the formula, and parts that only take up room.
const UNSEEN: [&str; 3] = ["annotation", "annotation-xml", "mphantom"];
/// Stands for `mprescripts` among its siblings, until their parent is joined.
const PRESCRIPTS: &str = " ";
/// Signs that are set between spaces.
const RELATIONS: &str = "=≠<>≤≥≈≡∈∉⊂⊆→⇒⇔⟹⟺↦+×";

/// Puts the source that MathJax keeps in a script in the place of its renderings. TeX stands
/// between dollar signs, as in Markdown.
pub(super) fn expand_scripts(page: &mut Html) {
    if page.select(selector!("script[type^='math/']")).next().is_none() {
        return;
    }
    rewrite(page, |element| {
        if selector!(".MathJax_Preview, [id^=MathJax-Element][id$=Frame]").matches(&element) {
            return Some(Edit::Remove);
        }
        let kind =
            element.attr("type").filter(|_| name(element) == "script")?.strip_prefix("math/")?;
        let source: String = element.text().collect();
        // Jekyll wraps the source in a CDATA section behind TeX's comment signs.
        let source =
            source.trim().trim_start_matches("% <![CDATA[").trim_end_matches("%]]>").trim();
        Some(match kind {
            _ if kind.starts_with("mml") => {
                Edit::words(&linear(parser::fragment(source).ok()?.root_element()))
            }
            _ if kind.contains("display") => Edit::words(&format!("$${source}$$")),
            _ => Edit::Replace("span", format!("${source}$")),
        })
    });
}

pub(super) fn linear(formula: ElementRef) -> String {
    // For each open element, the texts of its children so far.
    let mut open = vec![Vec::new()];
    walk(*formula, |step| {
        let part = match step {
            Step::Open(element) if UNSEEN.contains(&name(element)) => return Then::PassOver,
            Step::Open(element)
                if element.attr("notation").is_some_and(|line| line.contains("strike")) =>
            {
                return Then::PassOver;
            }
            Step::Open(_) => {
                open.push(Vec::new());
                return Then::Enter;
            }
            Step::Text(text) if text.trim_ascii().is_empty() => return Then::Enter,
            Step::Text(text) => text.trim_ascii().to_owned(),
            Step::Close(element) => join(name(element), &open.pop().unwrap_or_default()),
        };
        if let Some(parts) = open.last_mut() {
            parts.push(part);
        }
        Then::Enter
    });
    let text = open.concat().concat().split_whitespace().join(" ");
    if text.is_empty() { formula.attr("alttext").unwrap_or_default().to_owned() } else { text }
}

fn join(element: &str, parts: &[String]) -> String {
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
        ("mfenced", _) => format!("({})", parts.join(", ")),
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

/// In brackets, unless it is one sign, or one word or number with at most a sign before it.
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
