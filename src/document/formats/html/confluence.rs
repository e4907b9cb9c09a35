//! Confluence's storage format: XHTML with macros in tags of its own.

use scraper::{ElementRef, Html};

use super::alt_text::tick;
use super::edit::{Edit, rewrite};
use super::tree::{name, parent};

pub(super) fn is_storage_format(text: &str) -> bool {
    text.contains("<ac:") || text.contains("<ri:")
}

/// Turns the macros into the HTML that Confluence shows.
pub(super) fn expand(page: &mut Html) {
    rewrite(page, |element| {
        Some(match name(element).strip_prefix("ac:")? {
            "parameter" => parameter(element),
            "plain-text-body" => Edit::Rename("pre"),
            "rich-text-body" | "layout-cell" | "adf-content" | "caption" => Edit::Rename("div"),
            "link" => Edit::Replace("span", link_target(element)?.to_owned()),
            "emoticon" => {
                Edit::words(element.attr("ac:emoji-fallback").or(element.attr("ac:name"))?)
            }
            "task-list" => Edit::Rename("ul"),
            "task" => Edit::Rename("li"),
            "task-status" => {
                Edit::words(tick(element.text().any(|text| text.trim() == "complete")))
            }
            "task-id" | "task-uuid" | "placeholder" | "adf-attribute" | "adf-parameter" => {
                Edit::Remove
            }
            // A second rendering of the node before it.
            "adf-fallback" => Edit::Remove,
            _ => return None,
        })
    });
}

/// A macro shows its title, or the key of its Jira issue. Its other parameters are settings.
fn parameter(parameter: ElementRef) -> Edit {
    let kind = parent(parameter).and_then(|above| above.attr("ac:name"));
    match (kind, parameter.attr("ac:name")) {
        (Some("status"), Some("title")) | (Some("jira"), Some("key")) => Edit::Rename("span"),
        (_, Some("title")) => Edit::Rename("p"),
        _ => Edit::Remove,
    }
}

/// The text that Confluence shows for a link without a body: its target's name.
fn link_target(link: ElementRef<'_>) -> Option<&str> {
    if link.child_elements().any(|part| name(part).ends_with("link-body") && part.has_children()) {
        return None;
    }
    let keys = ["ri:content-title", "ri:filename", "ri:username", "ri:space-key", "ri:value"];
    let mut parts = link.child_elements();
    parts.find_map(|part| keys.iter().find_map(|key| part.attr(key))).or(link.attr("ac:anchor"))
}
