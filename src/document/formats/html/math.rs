//! A page's formulas as text.

use itertools::Itertools;
use scraper::{ElementRef, Html};

use super::edit::{Edit, rewrite};
use super::parser;
use super::tree::{Step, Visit, name, selector, walk};
use crate::document::formats::mathml::{UNSEEN, join};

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
            Step::Open(element) if UNSEEN.contains(&name(element)) => return Visit::Skip,
            Step::Open(element)
                if element.attr("notation").is_some_and(|line| line.contains("strike")) =>
            {
                return Visit::Skip;
            }
            Step::Open(_) => {
                open.push(Vec::new());
                return Visit::Enter;
            }
            Step::Text(text) if text.trim_ascii().is_empty() => return Visit::Enter,
            Step::Text(text) => text.trim_ascii().to_owned(),
            Step::Close(element) => {
                join(name(element), |key| element.attr(key), &open.pop().unwrap_or_default())
            }
        };
        if let Some(parts) = open.last_mut() {
            parts.push(part);
        }
        Visit::Enter
    });
    let text = open.concat().concat().split_whitespace().join(" ");
    if text.is_empty() { formula.attr("alttext").unwrap_or_default().to_owned() } else { text }
}
