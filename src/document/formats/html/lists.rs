//! The numbers that a browser puts before the items of ordered lists.

use std::collections::HashMap;

use scraper::{ElementRef, Html};

use super::edit::{Edit, rewrite};
use super::property::Display;
use super::style::Styles;
use super::tree::{name, outermost};
use crate::document::formats::numbering::Numbering;

/// The tag of the element that holds an item's number. No page can have a tag of this name.
pub(super) const MARKER: &str = "::marker";

/// Gives each item of an `ol` a [`MARKER`] as its first child.
pub(super) fn number_items(page: &mut Html, styles: &Styles) {
    let mut labels = HashMap::new();
    rewrite(page, |element| match name(element) {
        // Highlighters use lists for the line numbers of code.
        "pre" => Some(Edit::Keep),
        "li" => Some(Edit::Prepend(MARKER, labels.remove(&element.id())?)),
        "ol" => {
            labels.extend(numbered(element, styles).map(|(item, label)| (item.id(), label)));
            None
        }
        _ => None,
    });
}

/// The items of `list` that show a number, each with its label.
fn numbered<'a>(
    list: ElementRef<'a>,
    styles: &Styles,
) -> impl Iterator<Item = (ElementRef<'a>, String)> {
    let integer = |element: ElementRef, key| element.attr(key)?.trim().parse::<i32>().ok();
    let mut items = outermost(list, |part| matches!(name(part), "li" | "ol" | "ul"));
    items.retain(|&item| name(item) == "li");
    let (first, step) =
        if list.attr("reversed").is_some() { (items.len() as i32, -1) } else { (1, 1) };
    let mut next = integer(list, "start").unwrap_or(first);
    items.into_iter().filter_map(move |item| {
        let number = integer(item, "value").unwrap_or(next);
        next = number.saturating_add(step);
        let stated = |element: ElementRef| {
            styles.of(element).numbering.or_else(|| Numbering::named(element.attr("type")?))
        };
        let label =
            stated(item).or_else(|| stated(list)).unwrap_or(Numbering::Decimal).label(number)?;
        let has_marker = matches!(styles.of(item).display, None | Some(Display::Block));
        let first_word = item.text().flat_map(str::split_whitespace).next()?;
        (has_marker && first_word != label).then(|| (item, format!("{label} ")))
    })
}
