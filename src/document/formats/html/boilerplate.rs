//! Boilerplate removal: navigation, banners and footers. Whatever is in doubt is kept as content.

use std::collections::HashSet;

use ego_tree::{NodeId, NodeRef};
use scraper::{ElementRef, Html, Node};

use super::collapsed::is_expander;
use super::edit::{Edit, rewrite};
use super::hidden::{is_consent, is_dialog};
use super::stats::{TextStats, has_sentence_end};
use super::tree::{
    close_ancestors, has_words, heading_rank, is_in_sentence, is_inside, is_named, is_small,
    length, name, neighbours, outermost, selector,
};

/// Elements that the page itself marks as navigation or as a footnote reference.
const LANDMARKS: &str = "nav, search, [role=navigation], [role=search], [role=menubar], \
    [role=toolbar], [role=doc-toc], [role=doc-noteref], [role=doc-backlink]";

/// The usual classes of skip and edit links, footnote marks, cookie notices and advertisements.
const CONVENTIONS: &str = "[class*=skip-link], [class*=skiplink], .headerlink, .edit-link, \
    .edit-this-page, .footnote-ref, .footnote-reference, \
    [class=navheader i], [class=navfooter i], .cookie-banner, .cookie-consent, .cookie-notice, \
    #cookie-banner, #cookie-notice, .advertisement, pre.newpage > span.grey";

/// The boilerplate that MediaWiki puts inside its main content.
const MEDIAWIKI: &str = "#siteSub, #siteNotice, #contentSub, .mw-indicators, .mw-jump, \
    .mw-jump-link, .mw-portlet, .mw-editsection, .mw-cite-backlink, .mw-collapsible-toggle, \
    sup.reference, .ambox, .sistersitebox, .navbox, .catlinks, .printfooter";

/// Elements that are boilerplate only if they hold little but links.
const SUSPECTS: &str = "[role=menu], [role=complementary], [role=banner], .noprint, .no-print, \
    .d-print-none, .toc-macro";
/// The ids and classes of further such elements.
const BOXES: [&str; 9] = [
    "nav",
    "navbar",
    "navigation",
    "breadcrumb",
    "breadcrumbs",
    "toc",
    "table-of-contents",
    "pagination",
    "cookie-consent",
];
/// Ids and classes that are suspect only outside the main content, an article or a section.
const PAGE_BOXES: [&str; 4] = ["sidebar", "menu", "banner", "comments"];
const HEADERS: [&str; 3] = ["header", "site-header", "masthead"];
const FOOTERS: [&str; 2] = ["footer", "site-footer"];

/// Boxes that are read even outside the main content.
const NOTICES: &str = "[role=alert], [role=note], [role=doc-endnotes], .footnotes, .alert, \
    .warning, .notice, .admonition, .callout";

/// A button with more words than this is content, and not just a command.
const MAX_COMMAND_WORDS: usize = 5;

/// Removes the boilerplate, and returns the elements that hold the content.
pub(super) fn main_content(page: &mut Html) -> Vec<NodeId> {
    let mains = outermost(page.root_element(), |element| {
        selector!("main, [role=main]").matches(&element) && has_words(element)
    });
    let mut marked: HashSet<_> = mains.iter().map(|main| main.id()).collect();
    // An ancestor of the main content is never boilerplate, whatever its class.
    let frame = mains.iter().flat_map(|main| main.ancestors()).map(|above| above.id());
    let frame = frame.chain(marked.iter().copied()).collect();
    let lacks_title = !mains.is_empty() && !mains.into_iter().any(has_h1);
    remove_boilerplate(page, &frame);

    let has_main = !marked.is_empty();
    if !has_main {
        remove_page_header(page);
        marked.extend(sole_article(page.root_element()).map(|article| article.id()));
    }
    let is_extra = |element: ElementRef| {
        let is_part = matches!(name(element), "section" | "article")
            || !has_main && name(element) == "p"
            || lacks_title && element.child_elements().any(|child| name(child) == "h1");
        is_dialog(element)
            || selector!(NOTICES).matches(&element)
            || is_part && element.text().take(200).any(has_sentence_end)
    };
    let content = outermost(page.root_element(), |element| match name(element) {
        _ if marked.contains(&element.id()) => true,
        "body" => marked.is_empty(),
        _ => !frame.contains(&element.id()) && is_extra(element) && !is_consent(element),
    });
    content.iter().map(|element| element.id()).collect()
}

fn remove_boilerplate(page: &mut Html, frame: &HashSet<NodeId>) {
    rewrite(page, |element| match name(element) {
        _ if frame.contains(&element.id()) => None,
        _ if is_boilerplate(element) => Some(Edit::Remove),
        "button" => button(element),
        _ => None,
    });
    let stats =
        TextStats::of(page, |element| !frame.contains(&element.id()) && is_suspect(element));
    rewrite(page, |element| {
        let stats = stats.get(&element.id())?;
        let is_boilerplate = if is_footer(element) {
            stats.sentences == 0 || stats.legal_notices > 0
        } else if is_dialog(element) {
            stats.cookies > 0
        } else {
            let is_bar = stats.linked > 0 && is_box(element, &BOXES);
            let holds_title = stats.titles > 0 && is_header(element);
            stats.sentences == 0 && (is_bar || stats.linked >= stats.unlinked) && !holds_title
        };
        is_boilerplate.then_some(Edit::Remove)
    });
}

/// The page's only `article`, if it holds an `h1` and most of the text.
fn sole_article(root: ElementRef<'_>) -> Option<ElementRef<'_>> {
    let [article] = outermost(root, |element| name(element) == "article")[..] else { return None };
    (has_h1(article) && 2 * length(article) > length(root)).then_some(article)
}

fn is_boilerplate(element: ElementRef) -> bool {
    let by_kind = match name(element) {
        // A heading's permalink, or a footnote's backlink.
        "a" => {
            let sign = || element.text().flat_map(str::chars).find(|c| !c.is_whitespace());
            leads_within_page(element)
                && !has_words(element)
                && sign().is_some_and(|sign| "#¶§↑↩🔗".contains(sign))
        }
        "sup" => is_note_mark(element),
        // The page footer of an RFC.
        "span" => {
            selector!("pre > .grey").matches(&element)
                && element.text().any(|text| text.contains("[Page "))
        }
        _ => is_dialog(element) && is_consent(element),
    };
    let lists = [selector!(LANDMARKS), selector!(CONVENTIONS), selector!(MEDIAWIKI)];
    by_kind || name(element) != "body" && lists.iter().any(|list| list.matches(&element))
}

/// Whether a `sup` is a footnote reference: a link within the page. Directly after a digit it may
/// be an exponent, so there its target must be named like a note.
fn is_note_mark(raised: ElementRef) -> bool {
    let Some(link) = raised.child_elements().next().filter(|&link| leads_within_page(link)) else {
        return false;
    };
    let before = neighbours(raised)[0].and_then(|node| node.value().as_text());
    let target = link.attr("href").unwrap_or_default().to_lowercase();
    !before.is_some_and(|text| text.ends_with(|c: char| c.is_ascii_digit()))
        || ["fn", "ftn", "note", "cite", "ref", "bib"].iter().any(|word| target.contains(word))
}

fn leads_within_page(link: ElementRef) -> bool {
    link.attr("href").is_some_and(|target| target.starts_with('#'))
}

/// A button stays where a sentence names it, and where it is a heading, a label or a question.
fn button(button: ElementRef) -> Option<Edit> {
    if !is_small(button) || is_in_sentence(button) {
        return None;
    }
    let is_holder = |&above: &ElementRef| {
        heading_rank(above).is_some()
            || matches!(name(above), "th" | "td" | "dt" | "summary" | "legend")
    };
    let holder = close_ancestors(button).find(is_holder).filter(|&holder| is_small(holder));
    let words = button.text().flat_map(str::split_whitespace).count();
    let is_content = holder.is_some_and(|holder| length(holder) == length(button))
        || is_expander(button) && !is_named(button, &["menu", "nav", "search", "sidebar", "theme"])
        || selector!("[aria-checked], [onclick*=Tab]").matches(&button)
        || words > MAX_COMMAND_WORDS
        || button.descendent_elements().any(|part| heading_rank(part).is_some());
    Some(if is_content { Edit::Rename("div") } else { Edit::Remove })
}

/// Removes the header that opens the page, unless it holds the only title or a sentence.
fn remove_page_header(page: &mut Html) {
    let root = page.root_element();
    let has_words = |node: &NodeRef<Node>| {
        node.value().as_text().is_some_and(|text| text.contains(char::is_alphanumeric))
    };
    let above = root.descendants().find(has_words).into_iter().flat_map(|first| first.ancestors());
    let Some(header) = above.filter_map(ElementRef::wrap).filter(|&one| is_header(one)).last()
    else {
        return;
    };
    let has_other_title = outermost(root, |one| one == header || name(one) == "h1").len() > 1;
    if (has_other_title || !has_h1(header)) && !header.text().any(has_sentence_end) {
        let id = header.id();
        rewrite(page, |element| (element.id() == id).then_some(Edit::Remove));
    }
}

fn has_h1(element: ElementRef) -> bool {
    element.descendent_elements().any(|part| name(part) == "h1")
}

fn is_suspect(element: ElementRef) -> bool {
    let is_margin =
        || (name(element) == "aside" || is_box(element, &PAGE_BOXES)) && belongs_to_page(element);
    name(element) != "body"
        && (selector!(SUSPECTS).matches(&element)
            || is_box(element, &BOXES)
            || is_margin()
            || is_header(element)
                && element.descendent_elements().take(100).any(|part| name(part) == "a")
            || is_footer(element)
            || is_dialog(element))
}

fn is_header(element: ElementRef) -> bool {
    (selector!("header, [role=banner]").matches(&element) || is_box(element, &HEADERS))
        && belongs_to_page(element)
}

fn is_footer(element: ElementRef) -> bool {
    name(element) == "footer" && !is_inside(element, &["blockquote", "figure", "li"])
        || element.attr("role") == Some("contentinfo")
        || is_box(element, &FOOTERS) && belongs_to_page(element)
}

fn belongs_to_page(element: ElementRef) -> bool {
    let mut above = element.ancestors().filter_map(ElementRef::wrap);
    !above.any(|above| selector!("main, [role=main], article, section").matches(&above))
}

/// Headings and sections are not boxes: their ids come from their titles, such as "Navigation".
fn is_box(element: ElementRef, names: &[&str]) -> bool {
    let mut labels = element.value().classes().chain(element.value().id());
    selector!("div:not(.section), ul, ol, table, aside").matches(&element)
        && labels.any(|label| names.iter().any(|name| name.eq_ignore_ascii_case(label)))
}
