//! Computes each element's style from the page's `<style>` elements and `style` attributes.

use std::collections::HashMap;
use std::sync::LazyLock;

use ego_tree::NodeId;
use scraper::{ElementRef, Html};

use super::css::{self, Stylesheet};
use super::property::{Align, DEFAULT_SIZE, Display, Font, Length, Property, WhiteSpace};
use super::tree::{Step, Visit, is_block, name, outermost, walk};
use crate::document::formats::numbering::Numbering;

static DEFAULTS: LazyLock<Stylesheet> = LazyLock::new(|| {
    let mut stylesheet = Stylesheet::default();
    stylesheet.add(include_str!("defaults.css"), "");
    stylesheet
});

/// In ems: how far text must be raised or lowered to count as a superscript or subscript.
const MIN_SCRIPT_SHIFT: f32 = 0.15;
/// The width of a space in ems.
const SPACE: f32 = 0.24;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Hidden {
    #[default]
    No,
    /// Hidden by a stylesheet rule, which a script may lift.
    ByStylesheet,
    Inline,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    /// `None` where the tag decides.
    pub display: Option<Display>,
    pub hidden: Hidden,
    pub is_struck: bool,
    /// `sup` or `sub`, if the text is set like one.
    pub script: Option<&'static str>,
    /// Whether there is room between the element and its neighbours.
    pub is_set_apart: bool,
    pub outline_level: Option<u8>,
    pub numbering: Option<Numbering>,
    pub text_style: TextStyle,
}

/// The inherited part of a style.
#[derive(Clone, Copy)]
pub(super) struct TextStyle {
    /// The font size in points. `indent` is in points too.
    pub size: f32,
    pub indent: f32,
    pub is_bold: bool,
    pub is_link: bool,
    pub font: Font,
    pub white_space: WhiteSpace,
    pub list_level: Option<u8>,
}

impl Default for TextStyle {
    fn default() -> Self {
        Self {
            size: DEFAULT_SIZE,
            indent: 0.0,
            is_bold: false,
            is_link: false,
            font: Font::default(),
            white_space: WhiteSpace::default(),
            list_level: None,
        }
    }
}

pub(super) struct Styles(HashMap<NodeId, Style>);

impl Styles {
    pub fn compute(page: &Html) -> Self {
        let mut stylesheet = Stylesheet::default();
        for style in outermost(page.root_element(), |element| name(element) == "style") {
            stylesheet
                .add(&style.text().collect::<String>(), style.attr("media").unwrap_or_default());
        }
        let (mut styles, mut open) = (HashMap::new(), Vec::new());
        walk(*page.root_element(), |step| {
            match step {
                Step::Open(element) => {
                    let style =
                        cascade(element, &stylesheet, open.last().copied().unwrap_or_default());
                    styles.insert(element.id(), style);
                    open.push(style);
                }
                Step::Close(_) => drop(open.pop()),
                Step::Text(_) => {}
            }
            Visit::Enter
        });
        Self(styles)
    }

    pub fn of(&self, element: ElementRef) -> Style {
        self.0.get(&element.id()).copied().unwrap_or_default()
    }
}

fn cascade(element: ElementRef, stylesheet: &Stylesheet, parent: Style) -> Style {
    let inline = element.attr("style").map(css::inline).unwrap_or_default();
    let from_stylesheets =
        DEFAULTS.matching(element).into_iter().chain(stylesheet.matching(element));
    let mut declarations: Vec<_> =
        from_stylesheets.map(|one| (one, Hidden::ByStylesheet)).collect();
    declarations.extend(inline.into_iter().map(|one| (one, Hidden::Inline)));
    declarations.sort_by_key(|(declaration, _)| declaration.is_important);

    let mut style = Style { text_style: parent.text_style, ..Style::default() };
    let points = |length: Length| length.points(parent.text_style.size);
    let (mut align, mut is_relative, mut offset) = (Align::Baseline, false, 0.0);
    let (mut undisplayed, mut invisible) = (Hidden::No, Hidden::No);
    // Each side is `[margin, padding]`.
    let (mut left, mut right) = ([0.0; 2], [0.0; 2]);
    for (declaration, source) in declarations {
        let hidden_if = |is_hidden| if is_hidden { source } else { Hidden::No };
        match declaration.property {
            Property::Display(display) => {
                style.display = Some(display);
                undisplayed = hidden_if(display == Display::None);
            }
            Property::Invisible(is_invisible) => invisible = hidden_if(is_invisible),
            Property::Struck(is_struck) => style.is_struck = is_struck,
            Property::Align(value) => align = value,
            Property::Relative(value) => is_relative = value,
            Property::Offset(length) => offset = points(length),
            Property::Size(length) => style.text_style.size = points(length),
            Property::Bold(is_bold) => style.text_style.is_bold = is_bold,
            Property::Font(font) => style.text_style.font = font,
            Property::WhiteSpace(value) => style.text_style.white_space = value,
            Property::MarginLeft(length) => left[0] = points(length),
            Property::PaddingLeft(length) => left[1] = points(length),
            Property::MarginRight(length) => right[0] = points(length),
            Property::PaddingRight(length) => right[1] = points(length),
            Property::ListStyle(numbering) => style.numbering = Some(numbering),
            Property::ListLevel(level) => style.text_style.list_level = level,
            Property::OutlineLevel(level) => style.outline_level = level,
        }
    }

    style.hidden = match (undisplayed, invisible) {
        (Hidden::Inline, _) | (_, Hidden::Inline) => Hidden::Inline,
        (Hidden::No, Hidden::No) => Hidden::No,
        _ if stylesheet.may_show(element) => Hidden::No,
        _ => Hidden::ByStylesheet,
    };
    let least = MIN_SCRIPT_SHIFT * parent.text_style.size;
    let rise = if let Align::By(length) = align { points(length) } else { 0.0 }
        + if is_relative { offset } else { 0.0 };
    let is_smaller = style.text_style.size < 0.9 * parent.text_style.size;
    style.script = match align {
        Align::Super => Some("sup"),
        Align::Sub => Some("sub"),
        _ if rise > least => Some("sup"),
        _ if rise < -least => Some("sub"),
        Align::Top if is_smaller => Some("sup"),
        Align::Bottom if is_smaller => Some("sub"),
        _ => None,
    };
    let (left, right) = (left[0] + left[1], right[0] + right[1]);
    // Padding on both sides only frames a word, as around code, so its punctuation stays close.
    let is_drop_cap = style.text_style.size > 2.0 * parent.text_style.size;
    style.is_set_apart = parent.display == Some(Display::Boxes)
        || style.display == Some(Display::Cell)
        || (left - right).abs() > SPACE * parent.text_style.size && !is_drop_cap;
    style.text_style.indent += if is_block(element) { left } else { 0.0 };
    style.text_style.is_link |= name(element) == "a" && element.attr("href").is_some();
    style
}
