//! Text alternatives for images, icons and the state of form controls.

use itertools::Itertools;
use scraper::{ElementRef, Html};

use super::edit::{Edit, rewrite};
use super::tree::{
    Step, Visit, close_ancestors, has_words, heading_rank, is_in_sentence, is_inside, is_named,
    is_small, name, neighbours, outermost, parent, selector, walk,
};

const FOR_SCREEN_READERS: &str = ".sr-only, .screen-reader-text, .visuallyhidden, \
    [class*=visually-hidden], .show-for-sr";

/// In pixels. A wider image is an illustration, and does not stand for a word in its sentence.
const MAX_ICON_WIDTH: u32 = 64;
const MAX_ICON_WORDS: usize = 5;
const ILLUSTRATIONS: [&str; 7] =
    ["avatar", "logo", "image", "photo", "picture", "screenshot", "alt"];

pub(super) fn apply(page: &mut Html) {
    rewrite(page, |element| match name(element) {
        "math" => Some(Edit::Keep),
        "input" => Some(input(element)),
        "select" => Some(Edit::words(&chosen_options(element))),
        "textarea" => Some(Edit::Rename("p")),
        "time" if !element.has_children() => {
            element.attr("datetime").map(|date| Edit::Replace("span", date.to_owned()))
        }
        _ if is_decoration(element) => Some(Edit::Remove),
        _ if selector!(FOR_SCREEN_READERS).matches(&element) => {
            Some(if names_icon(element) { Edit::Surround(" ", " ") } else { Edit::Remove })
        }
        _ if is_picture(element) => Some(picture(element)),
        _ => drawn_checkbox(element).map(|is_checked| Edit::Surround(tick(is_checked), "")),
    });
}

/// A checkbox as Markdown's task lists write it.
pub(super) fn tick(is_checked: bool) -> &'static str {
    if is_checked { " [x] " } else { " [ ] " }
}

fn input(input: ElementRef) -> Edit {
    let value = input.attr("value").unwrap_or_default();
    match &*input.attr("type").unwrap_or_default().to_lowercase() {
        "checkbox" | "radio" if switches_view(input) => Edit::Remove,
        "checkbox" | "radio" => Edit::words(tick(input.attr("checked").is_some())),
        "submit" | "reset" | "button" => Edit::Replace("button", value.to_owned()),
        "hidden" | "password" | "file" | "image" | "color" | "range" => Edit::Remove,
        _ => Edit::words(value),
    }
}

/// Tabs and menus that work without scripts keep their state in a hidden checkbox.
fn switches_view(input: ElementRef) -> bool {
    let is_view = |element| is_named(element, &["toggle", "tabbed", "tab-", "tabs", "accordion"]);
    input.attr("role") == Some("button") || is_view(input) || parent(input).is_some_and(is_view)
}

/// Whether a checkbox that is not an `input` is checked: ARIA's, Notion's or Confluence's.
fn drawn_checkbox(element: ElementRef) -> Option<bool> {
    let boxes = selector!(
        "[role=checkbox], [role=radio], [role=switch], .checkbox-on, .checkbox-off, \
        .inline-task-list > li"
    );
    let is_checked = selector!("[aria-checked=true], .checkbox-on, .checked");
    boxes.matches(&element).then(|| is_checked.matches(&element))
}

/// What a `select` shows: all options of a list box, or the chosen one of a drop-down list.
fn chosen_options(select: ElementRef) -> String {
    let options = outermost(select, |option| name(option) == "option");
    let is_chosen = |option: &&ElementRef| option.attr("selected").is_some();
    let text = |option: &ElementRef| option.text().collect::<String>().trim().to_owned();
    let rows = select.attr("size").and_then(|size| size.parse().ok()).unwrap_or(1);
    if select.attr("multiple").is_none() && rows <= 1 {
        return options.iter().rfind(is_chosen).or(options.first()).map(text).unwrap_or_default();
    }
    options.iter().map(|option| format!("{}{}", tick(is_chosen(&option)), text(option))).join("")
}

/// `aria-hidden` hides only from screen readers, so such text stays unless it is decorative or a copy.
fn is_decoration(element: ElementRef) -> bool {
    let is_ligature = selector!("[class*=material-icons], [class*=material-symbols]");
    if element.attr("aria-hidden") != Some("true") && !is_ligature.matches(&element) {
        return false;
    }
    let beside = || neighbours(element).into_iter().flatten().filter_map(ElementRef::wrap);
    let is_formula =
        |other: ElementRef| other.descendent_elements().take(3).any(|part| name(part) == "math");
    let is_control =
        |above| matches!(name(above), "a" | "button" | "summary") || heading_rank(above).is_some();
    let is_icon =
        is_picture(element) || is_ligature.matches(&element) || is_named(element, &["icon"]);
    beside().any(is_formula)
        || is_icon && !is_alone_in_cell(element)
        || is_named(element, &["clone", "duplicate", "tooltip", "popover", "drawer", "offcanvas"])
        || close_ancestors(element).any(|above| name(above) == "pre")
        || !has_words(element) && (is_control(element) || close_ancestors(element).any(is_control))
}

/// Whether text for screen readers says what an icon shows.
fn names_icon(text: ElementRef) -> bool {
    let is_icon = |other: ElementRef| {
        let is_drawn =
            matches!(name(other), "svg" | "img" | "i") || other.attr("aria-hidden").is_some();
        is_drawn && is_wordless(other) && description(other).is_none()
    };
    let mut beside = neighbours(text).into_iter().flatten().filter_map(ElementRef::wrap);
    let is_in_control = close_ancestors(text).any(|above| matches!(name(above), "a" | "button"));
    is_alone_in_cell(text) || !is_in_control && heading_rank(text).is_none() && beside.any(is_icon)
}

fn is_picture(element: ElementRef) -> bool {
    match name(element) {
        "img" | "svg" => true,
        "i" | "span" | "mjx-container" => {
            element.descendants().take(10).all(|node| !node.value().is_text())
                && (element.attr("role") == Some("img") || !element.has_children())
                && drawn_checkbox(element).is_none()
        }
        _ => false,
    }
}

fn picture(picture: ElementRef) -> Edit {
    let labels = outermost(picture, |part| matches!(name(part), "text" | "foreignObject"));
    if !labels.is_empty() {
        return Edit::words(&labels.iter().flat_map(ElementRef::text).join(" "));
    }
    let is_alone = is_alone_in_cell(picture);
    let is_spoken = |other: ElementRef| selector!(FOR_SCREEN_READERS).matches(&other);
    let has_name =
        || neighbours(picture).into_iter().flatten().filter_map(ElementRef::wrap).any(is_spoken);
    match description(picture) {
        Some(text) if is_formula_or_emoji(picture) => Edit::Replace("span", text),
        Some(text) if is_alone || is_word(picture, &text) => Edit::words(&text),
        None if is_alone && !has_name() => mark(picture).map_or(Edit::Clear, Edit::words),
        // An empty `span` may be an anchor or a gap.
        _ if name(picture) == "svg" => Edit::Remove,
        _ => Edit::Clear,
    }
}

fn description(picture: ElementRef) -> Option<String> {
    let title = picture.child_elements().find(|&child| name(child) == "title");
    // The `title` of an empty `span` may be data, such as a citation for a reference manager.
    let is_icon =
        name(picture) != "span" || is_named(picture, &["icon", "fa-"]) || is_alone_in_cell(picture);
    let tooltip = picture.attr("title").filter(|_| is_icon);
    let given = picture.attr("alt").or(picture.attr("aria-label")).or(tooltip);
    let text = given.map(str::to_owned).or_else(|| Some(title?.text().collect()))?;
    let endings = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"];
    let is_file_name = endings.iter().any(|ending| text.to_lowercase().ends_with(ending));
    (!is_file_name && !text.trim().is_empty()).then_some(text)
}

/// The tick or cross that an icon font's class stands for.
fn mark(icon: ElementRef) -> Option<&'static str> {
    let mut words = icon.value().classes().flat_map(|class| class.split(['-', '_']));
    words.find_map(|word| match word {
        "check" | "checkmark" | "tick" => Some("✓"),
        "times" | "xmark" | "cross" | "x" | "close" => Some("✗"),
        _ => None,
    })
}

fn is_formula_or_emoji(picture: ElementRef) -> bool {
    let kinds = selector!(
        ".math, .math > img, .math > p > img, .latex, .tex, .equation, .emoji, .emoticon, \
        [class*=mwe-math-fallback], [class*=formula], [src*=codecogs]"
    );
    kinds.matches(&picture)
}

/// Whether a picture takes the place of a word, as in "Press ⏻ twice".
fn is_word(picture: ElementRef, description: &str) -> bool {
    let width = picture.attr("width").and_then(|width| width.trim_end_matches("px").parse().ok());
    let is_in_worded_link = close_ancestors(picture)
        .any(|above| matches!(name(above), "a" | "button") && !is_wordless(above));
    // A flag or a logo tends to stand beside its name.
    let is_repeated = || {
        let mut around = close_ancestors(picture).take(3).filter(|&above| is_small(above));
        name(picture) == "img"
            && around.any(|above| above.text().any(|text| text.trim() == description))
    };
    width.is_none_or(|width: u32| width <= MAX_ICON_WIDTH)
        && description.split_whitespace().count() <= MAX_ICON_WORDS
        && !description.to_lowercase().split(' ').any(|word| ILLUSTRATIONS.contains(&word))
        && is_in_sentence(picture)
        && !is_in_worded_link
        && !is_repeated()
        && !is_inside(picture, &["figure"])
}

/// Whether the element is in a cell or a heading that shows no words.
fn is_alone_in_cell(element: ElementRef) -> bool {
    let is_cell = |&above: &ElementRef| {
        heading_rank(above).is_some() || selector!("td, th, dt, dd, [role$=cell]").matches(&above)
    };
    close_ancestors(element).find(is_cell).is_some_and(is_wordless)
}

/// Whether the element shows no words besides those that stand for its icons.
fn is_wordless(element: ElementRef) -> bool {
    if !is_small(element) {
        return false;
    }
    let is_icon = |part| {
        name(part) == "svg"
            || selector!(FOR_SCREEN_READERS).matches(&part)
            || is_named(part, &["material-icons", "material-symbols"])
    };
    let mut is_wordless = true;
    walk(*element, |step| {
        match step {
            Step::Open(part) if is_icon(part) => return Visit::Skip,
            Step::Text(text) => is_wordless &= !text.contains(char::is_alphanumeric),
            _ => {}
        }
        Visit::Enter
    });
    is_wordless
}
