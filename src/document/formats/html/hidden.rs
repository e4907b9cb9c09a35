//! Removes hidden elements and struck-out text.

use std::collections::HashSet;

use ego_tree::NodeId;
use scraper::{ElementRef, Html};

use super::NOT_TEXT;
use super::collapsed::Collapsed;
use super::edit::{Edit, rewrite};
use super::style::{Hidden, Styles};
use super::tree::{HEADINGS, is_named, name, outermost, parent, selector};

/// Elements of [`NOT_TEXT`] that stay, since later passes turn them into text.
const READ_LATER: [&str; 4] = ["svg", "select", "textarea", "dialog"];

/// Ruby annotations, which would split their word, and the line numbers of common highlighters.
const NO_PART_OF_TEXT: &str = "rt, rtc, .linenos, .lineno, .linenodiv, .line-numbers-rows, \
    .line-numbers-wrapper, .react-syntax-highlighter-line-number, .hljs-ln-numbers, .blob-num, \
    .rouge-gutter, td.gutter, .CodeMirror-linenumber, .cm-gutters, .chroma .ln, .chroma .lnt, \
    pre .gutter, pre .line-number, pre .linenumber";

pub(super) fn remove(page: &mut Html, styles: &Styles) {
    let collapsed = Collapsed::find(page);
    let has_scripts = page.select(selector!("script")).next().is_some();
    // Scripts toggle whole sections through stylesheet rules, so such sections are kept.
    let sections = if has_scripts { ancestors(page, &HEADINGS) } else { HashSet::new() };
    let is_hidden = |element: ElementRef| {
        let is_marked = element.attr("hidden").is_some_and(|state| state != "until-found")
            || name(element) == "dialog" && element.attr("open").is_none()
            || is_dialog(element) && element.attr("aria-hidden") == Some("true");
        let is_styled = match styles.of(element).hidden {
            Hidden::No => false,
            Hidden::ByStylesheet => is_dialog(element) || !sections.contains(&element.id()),
            Hidden::Inline => true,
        };
        // MathML is often hidden behind a picture of the formula.
        let is_formula =
            || name(element) == "math" || element.child_elements().map(name).eq(["math"]);
        // A styled checkbox is hidden behind a drawing of it.
        let is_drawn =
            || selector!("label > [type=checkbox], label > [type=radio]").matches(&element);
        (is_marked || is_styled)
            && name(element) != "body"
            && !is_formula()
            && !is_drawn()
            && !collapsed.holds(element)
    };

    // A whole page may be hidden until it has loaded. If no `h1` is visible, its ancestors are kept.
    let outer =
        outermost(page.root_element(), |element| name(element) == "h1" || is_hidden(element));
    let shows_title = outer.into_iter().any(|element| !is_hidden(element));
    let shells = if shows_title { HashSet::new() } else { ancestors(page, &["h1"]) };

    rewrite(page, |element| {
        let is_shell = || shells.contains(&element.id()) && !is_dialog(element);
        if is_not_text(element) || is_hidden(element) && !is_shell() {
            Some(Edit::Remove)
        } else {
            // The content of an `iframe` is a fallback that browsers do not show.
            (matches!(name(element), "del" | "iframe") || styles.of(element).is_struck)
                .then_some(Edit::Clear)
        }
    });
}

pub(super) fn is_dialog(element: ElementRef) -> bool {
    selector!("dialog, [role=dialog], [role=alertdialog], .modal").matches(&element)
}

/// Whether a box asks for consent to cookies.
pub(super) fn is_consent(element: ElementRef) -> bool {
    is_named(element, &["cookie", "consent", "gdpr", "onetrust"])
}

fn is_not_text(element: ElementRef) -> bool {
    let names_picture =
        || name(element) == "title" && parent(element).is_some_and(|above| name(above) == "svg");
    let is_read_later = || {
        READ_LATER.contains(&name(element))
            || selector!("iframe[srcdoc]:not([width='0'], [height='0'])").matches(&element)
    };
    NOT_TEXT.contains(&name(element)) && !is_read_later() && !names_picture()
        || selector!(NO_PART_OF_TEXT).matches(&element)
}

/// The ancestors of all elements that have one of `tags`.
fn ancestors(page: &Html, tags: &[&str]) -> HashSet<NodeId> {
    let mut ancestors = HashSet::new();
    for found in outermost(page.root_element(), |element| tags.contains(&name(element))) {
        for above in found.ancestors() {
            if !ancestors.insert(above.id()) {
                break;
            }
        }
    }
    ancestors
}
