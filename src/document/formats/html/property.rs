//! The CSS properties that change what a page says or how it is divided.

use cssparser::{Parser, Token};

use crate::document::formats::numbering::Numbering;

/// A browser's font size, in points.
pub(super) const DEFAULT_SIZE: f32 = 12.0;

#[derive(Clone, Copy)]
pub(super) enum Property {
    Display(Display),
    Invisible(bool),
    Struck(bool),
    Align(Align),
    /// `position: relative`, under which `top` and `bottom` move the text.
    Relative(bool),
    /// How far `top` or `bottom` moves the text up.
    Offset(Length),
    Size(Length),
    Bold(bool),
    Font(Font),
    WhiteSpace(WhiteSpace),
    MarginLeft(Length),
    MarginRight(Length),
    PaddingLeft(Length),
    PaddingRight(Length),
    ListStyle(Numbering),
    /// Word's level of a list item, from 1.
    ListLevel(Option<u8>),
    /// Word's level of a heading, from 1.
    OutlineLevel(Option<u8>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Display {
    None,
    Inline,
    Block,
    /// Flex and grid boxes, which set their children apart.
    Boxes,
    InlineBox,
    Table,
    Row,
    Cell,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Align {
    #[default]
    Baseline,
    Super,
    Sub,
    Top,
    Bottom,
    By(Length),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Font {
    #[default]
    Other,
    Monospace,
    Symbol,
    Wingdings,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum WhiteSpace {
    #[default]
    Collapsed,
    /// Line breaks stay, and long lines wrap.
    Wrapped,
    Pre,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Points(f32),
    Ems(f32),
}

impl Length {
    fn parse(value: &str) -> Option<Self> {
        Some(match *Parser::new(value).next().ok()? {
            Token::Number { value, .. } => Self::Points(value * 0.75),
            Token::Percentage { unit_value, .. } => Self::Ems(unit_value),
            Token::Dimension { value, ref unit, .. } => match &**unit {
                "em" => Self::Ems(value),
                "ex" | "ch" => Self::Ems(value / 2.0),
                "rem" | "pc" => Self::Points(value * DEFAULT_SIZE),
                "pt" => Self::Points(value),
                "px" => Self::Points(value * 0.75),
                "in" => Self::Points(value * 72.0),
                "cm" => Self::Points(value * 28.35),
                "mm" => Self::Points(value * 2.835),
                _ => return None,
            },
            _ => return None,
        })
    }

    pub fn points(self, font_size: f32) -> f32 {
        match self {
            Self::Points(points) => points,
            Self::Ems(ems) => ems * font_size,
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::Points(points) => Self::Points(-points),
            Self::Ems(ems) => Self::Ems(-ems),
        }
    }
}

impl Property {
    /// Parses a declaration that is in lower case. A shorthand sets several properties.
    pub fn parse(name: &str, value: &str) -> Vec<Self> {
        let words: Vec<_> = value.split_whitespace().collect();
        let parts = match (name, &words[..]) {
            (_, ["inherit" | "unset"]) => vec![],
            ("font", _) => {
                let mut sizes = words.iter().filter(|word| word.parse::<u32>().is_err());
                let size = sizes.find_map(|word| Some((word, font_size(word)?)));
                let family = size.and_then(|(word, _)| value.split_once(*word));
                vec![
                    Some(Self::Bold(words.iter().any(|word| is_bold(word)))),
                    size.map(|(_, size)| Self::Size(size)),
                    family.map(|(_, family)| Self::Font(font(family))),
                ]
            }
            (
                "margin" | "padding",
                [_, right, _, left] | [_, right @ left, ..] | [right @ left],
            ) => {
                let side = |side, value| Self::longhand(&format!("{name}-{side}"), value);
                vec![side("left", left), side("right", right)]
            }
            _ => vec![Self::longhand(name, value)],
        };
        parts.into_iter().flatten().collect()
    }

    fn longhand(name: &str, value: &str) -> Option<Self> {
        Some(match name {
            "display" => Self::Display(match value {
                "none" => Display::None,
                "inline" => Display::Inline,
                "block" | "list-item" | "flow-root" => Display::Block,
                "flex" | "grid" | "inline-flex" | "inline-grid" => Display::Boxes,
                "table" => Display::Table,
                "table-row" => Display::Row,
                "table-cell" => Display::Cell,
                _ => Display::InlineBox,
            }),
            "visibility" => Self::Invisible(matches!(value, "hidden" | "collapse")),
            "text-decoration" | "text-decoration-line" | "-webkit-text-decoration" => {
                Self::Struck(value.contains("line-through"))
            }
            "vertical-align" | "font-variant-position" => {
                Self::Align(match value.split(' ').next()? {
                    "super" => Align::Super,
                    "sub" => Align::Sub,
                    "top" | "text-top" => Align::Top,
                    "bottom" | "text-bottom" => Align::Bottom,
                    "normal" => return None,
                    _ => Length::parse(value).map_or(Align::Baseline, Align::By),
                })
            }
            "font-feature-settings" if value.contains("sups") => Self::Align(Align::Super),
            "font-feature-settings" if value.contains("subs") => Self::Align(Align::Sub),
            "position" => Self::Relative(value == "relative"),
            "top" => Self::Offset(Length::parse(value)?.negated()),
            "bottom" => Self::Offset(Length::parse(value)?),
            "font-size" => Self::Size(font_size(value)?),
            "font-weight" => Self::Bold(is_bold(value)),
            "font-family" => Self::Font(font(value)),
            "white-space" | "white-space-collapse" => Self::WhiteSpace(match value {
                "pre" => WhiteSpace::Pre,
                "normal" | "nowrap" | "collapse" => WhiteSpace::Collapsed,
                _ if value.contains("pre") || value == "break-spaces" => WhiteSpace::Wrapped,
                _ => return None,
            }),
            "margin-left" => Self::MarginLeft(Length::parse(value)?),
            "margin-right" => Self::MarginRight(Length::parse(value)?),
            "padding-left" => Self::PaddingLeft(Length::parse(value)?),
            "padding-right" => Self::PaddingRight(Length::parse(value)?),
            "list-style" | "list-style-type" => {
                Self::ListStyle(value.split_whitespace().find_map(Numbering::named)?)
            }
            "mso-list" if value != "ignore" => Self::ListLevel(
                value.split_whitespace().find_map(|word| word.strip_prefix("level")?.parse().ok()),
            ),
            "mso-outline-level" => Self::OutlineLevel(value.parse().ok()),
            _ => return None,
        })
    }

    /// Whether `self` and `other` set the same CSS property.
    pub fn is_same_property(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

fn is_bold(weight: &str) -> bool {
    weight.starts_with("bold") || weight.parse().is_ok_and(|weight: u32| weight >= 600)
}

fn font_size(value: &str) -> Option<Length> {
    Some(match value {
        "smaller" => Length::Ems(0.83),
        "larger" => Length::Ems(1.2),
        "xx-small" | "x-small" => Length::Points(7.5),
        "small" => Length::Points(10.0),
        "medium" => Length::Points(DEFAULT_SIZE),
        "large" => Length::Points(13.5),
        "x-large" => Length::Points(18.0),
        "xx-large" | "xxx-large" => Length::Points(24.0),
        _ => Length::parse(value)?,
    })
}

fn font(families: &str) -> Font {
    match families.split(',').next().unwrap_or_default().trim_matches([' ', '"', '\'']) {
        "symbol" => Font::Symbol,
        "wingdings" => Font::Wingdings,
        _ if ["mono", "courier", "consolas", "menlo"]
            .iter()
            .any(|name| families.contains(name)) =>
        {
            Font::Monospace
        }
        _ => Font::Other,
    }
}
