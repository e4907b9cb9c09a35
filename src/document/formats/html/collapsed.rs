//! Content that a click shows: the answers of an accordion, and tabs.

use std::collections::{HashMap, HashSet};

use ego_tree::NodeId;
use itertools::Itertools;
use scraper::{ElementRef, Html};

use super::edit::{Edit, rewrite};
use super::text;
use super::tree::{
    Step, Visit, heading_rank, is_named, is_small, name, neighbours, parent, selector, walk,
};

/// Attributes that name the element that a click shows.
const TARGETS: [&str; 7] = [
    "aria-controls",
    "data-target",
    "data-bs-target",
    "data-tab",
    "data-toggle-target",
    "popovertarget",
    "commandfor",
];

const EXPANDERS: &str = "[aria-expanded], [aria-controls], [role=tab], [data-toggle=collapse], \
    [data-bs-toggle=collapse], summary";
const EXPANDER_NAMES: [&str; 6] =
    ["accordion", "collaps", "question", "expand", "spoiler", "tablink"];

const TAB_LISTS: &str = "[role=tablist], .tabbed-labels, .nav-tabs";
const TABS: &str =
    "[role=tab], .tabbed-labels > label, .nav-tabs a, [data-toggle=tab], [data-bs-toggle=tab]";
const PANELS: &str = "[role=tabpanel], .tabbed-block, .tab-pane";
const PANEL_NAMES: [&str; 14] = [
    "accordion",
    "collaps",
    "answer",
    "expand",
    "spoiler",
    "read-more",
    "readmore",
    "toggle-content",
    "tabcontent",
    "tab-content",
    "tabpane",
    "tab-pane",
    "tabs__",
    "carousel-item",
];

/// Messages and menus are also shown by a click, but are no part of the page's text.
const NOT_CONTENT: &str = "[role=status], [role=alert], [role=menu], [role=listbox], [aria-live]";

pub(super) struct Collapsed {
    /// The ids of the elements that a link or button can show.
    targets: HashSet<String>,
}

impl Collapsed {
    pub fn find(page: &Html) -> Self {
        let elements = page.root_element().descendent_elements();
        Self { targets: elements.flat_map(targets).map(str::to_owned).collect() }
    }

    /// Whether a hidden element is one that a click can show.
    pub fn holds(&self, element: ElementRef) -> bool {
        let follows_expander = || {
            let before = neighbours(element)[0].and_then(ElementRef::wrap);
            let opens = |part: ElementRef| is_expander(part) && targets(part).next().is_none();
            before.filter(|&before| is_small(before)).is_some_and(|before| {
                let is_heading = heading_rank(before).is_some();
                let is_in_item =
                    || parent(before).is_some_and(|item| is_named(item, &["faq", "accordion"]));
                name(before) == "dt"
                    || asks(before)
                    || is_heading && (before.attr("onclick").is_some() || is_in_item())
                    || opens(before)
                    || (is_heading || before.child_elements().count() == 1)
                        && before.child_elements().any(opens)
            })
        };
        let is_openable = element.value().id().is_some_and(|id| self.targets.contains(id))
            || selector!(PANELS).matches(&element)
            || selector!(
                "[role=region][aria-labelledby], .mw-collapsed tr, #more, .more, .more-text"
            )
            .matches(&element)
            || is_named(element, &PANEL_NAMES)
            || follows_expander();
        is_openable && !selector!(NOT_CONTENT).matches(&element)
    }
}

/// Whether the element is the label that opens an accordion's panel or a tab.
pub(super) fn is_expander(element: ElementRef) -> bool {
    let opens_menu = element.attr("aria-haspopup").is_some_and(|popup| popup != "false");
    let is_question = || name(element) == "button" && asks(element);
    // An accordion's panels and container have these class names too, so the name alone is not enough.
    let has_name = || {
        is_named(element, &EXPANDER_NAMES)
            && (name(element) == "button" || is_named(element, &["question", "title", "head"]))
    };
    !opens_menu && (selector!(EXPANDERS).matches(&element) || has_name() || is_question())
}

fn asks(element: ElementRef) -> bool {
    // An icon's sign, such as a plus, may follow the question.
    let is_sign = |c: char| !c.is_alphanumeric() && !['?', '？'].contains(&c);
    is_small(element)
        && element.text().collect::<String>().trim_end_matches(is_sign).ends_with(['?', '？'])
}

/// The ids that a control may show.
fn targets(control: ElementRef<'_>) -> impl Iterator<Item = &str> {
    control.value().attrs().flat_map(|(key, value)| {
        let ids = match key {
            "href" => value.strip_prefix('#').into_iter().collect(),
            // The quoted arguments of a call such as `toggle('answer-1')`.
            "onclick" => value.split(['\'', '"']).skip(1).step_by(2).collect(),
            _ if TARGETS.contains(&key) => value.split_whitespace().collect(),
            _ => Vec::new(),
        };
        ids.into_iter().map(|id| id.trim_start_matches('#')).filter(|id| !id.is_empty())
    })
}

/// Moves each tab's label to the start of its panel, where it tells the panels apart.
pub(super) fn label_panels(page: &mut Html) {
    let mut edits: HashMap<NodeId, Edit> = HashMap::new();
    for (tab, panel) in pairs(page) {
        edits.insert(tab.id(), Edit::Remove);
        edits.insert(panel.id(), Edit::Prepend("p", text::line(tab)));
    }
    if !edits.is_empty() {
        rewrite(page, |element| edits.remove(&element.id()));
    }
}

/// Pairs tabs with their panels by id, or else in order if there are as many panels as tabs.
fn pairs(page: &Html) -> Vec<(ElementRef<'_>, ElementRef<'_>)> {
    let root = page.root_element();
    let by_id: HashMap<_, _> =
        root.descendent_elements().filter_map(|one| Some((one.value().id()?, one))).collect();
    let (mut pairs, mut lists) = (Vec::new(), Vec::<(Vec<_>, Vec<_>)>::new());
    walk(*root, |step| {
        let Step::Open(element) = step else { return Visit::Enter };
        if selector!(TAB_LISTS).matches(&element) {
            lists.push(Default::default());
        } else if selector!(TABS).matches(&element) && is_label(element) {
            let panel = targets(element).find_map(|id| by_id.get(id).copied());
            match (panel, lists.last_mut()) {
                (Some(panel), _) if !panel.ancestors().any(|above| above == *element) => {
                    pairs.extend(
                        (panel != element && parent(panel).is_some()).then_some((element, panel)),
                    );
                }
                (None, Some((tabs, _))) => tabs.push(element),
                _ => {}
            }
            return Visit::Skip;
        } else if selector!(PANELS).matches(&element)
            && let Some((_, panels)) = lists.last_mut()
        {
            panels.push(element);
            let complete = lists.pop_if(|(tabs, panels)| tabs.len() <= panels.len());
            pairs.extend(
                complete.into_iter().flat_map(|(tabs, panels)| tabs.into_iter().zip(panels)),
            );
        }
        Visit::Enter
    });
    pairs.into_iter().unique_by(|(_, panel)| panel.id()).collect()
}

/// An accordion's headings may have the role of tabs, and already stand before their panels.
fn is_label(tab: ElementRef) -> bool {
    is_small(tab) && tab.descendent_elements().all(|part| heading_rank(part).is_none())
}
