//! Parses anything that looks like an HTML or JSX tag.

use std::ops::Range;

use regex::regex;

/// The elements of HTML, former ones included.
const ELEMENTS: &str = "a abbr acronym address area article aside audio b base bdi bdo big blockquote \
    body br button canvas caption center cite code col colgroup data datalist dd del details dfn dialog \
    div dl dt em embed fieldset figcaption figure font footer form h1 h2 h3 h4 h5 h6 head header hgroup \
    hr html i iframe img input ins kbd label legend li link main map mark math menu meta meter nav nobr \
    noscript object ol optgroup option output p param picture pre progress q rp rt ruby s samp script \
    section select small source span strike strong style sub summary sup svg table tbody td template \
    textarea tfoot th thead time title tr track tt u ul var video wbr";
/// The attributes that authors write without a value.
const FLAGS: &str = "allowfullscreen async autoplay border checked clear compact controls defer \
    disabled hidden loop markdown muted noshade nowrap open reversed selected";

pub(super) struct Tag<'a> {
    pub range: Range<usize>,
    /// The name as written.
    pub name: &'a str,
    /// The name in lower case.
    pub element: String,
    pub attributes: &'a str,
    pub is_end: bool,
    pub is_self_closing: bool,
    /// The line's indentation, if only other tags come before this one.
    pub indentation: Option<&'a str>,
}

impl<'a> Tag<'a> {
    /// Parses the tag at `start`. Quotes and braces may hold `<` and `>`, but only from the offset
    /// `nests_from` on. A failure moves that offset past the searched text, to keep the time linear.
    pub fn at(text: &'a str, start: usize, nests_from: &mut usize) -> Option<Self> {
        let start_of_tag = regex!(r"^<(/?)([A-Za-z][A-Za-z0-9.-]*)(?:\s|/?>)");
        let (_, [slash, name]) = start_of_tag.captures(&text[start..])?.extract();
        let from = start + 1 + slash.len() + name.len();
        let end = match closing_angle(&text[from..], start >= *nests_from) {
            Ok(length) => from + length,
            Err(searched) => {
                *nests_from = (from + searched).max(*nests_from);
                return None;
            }
        };
        let inside = &text[from..end];
        Some(Self {
            range: start..end + 1,
            name,
            element: name.to_lowercase(),
            attributes: inside.strip_suffix('/').unwrap_or(inside).trim(),
            is_end: !slash.is_empty(),
            is_self_closing: inside.ends_with('/'),
            indentation: None,
        })
    }

    pub fn is(&self, elements: &str) -> bool {
        elements.split(' ').any(|element| element == self.element)
    }

    pub fn is_html(&self) -> bool {
        self.is(ELEMENTS)
    }

    /// JSX tells components from elements by their capital. `<TABLE>` is older HTML.
    pub fn is_component(&self) -> bool {
        self.name.starts_with(char::is_uppercase)
            && !self.is("br hr")
            && (self.name.contains(char::is_lowercase) || !self.is_html())
    }

    /// Whether words follow its name, as in `<select one>` and `a<b and c>d`.
    pub fn has_words(&self) -> bool {
        let mut parts = self.attributes.split_whitespace();
        parts.next().is_some_and(|first| {
            !first.contains(['=', '{'])
                && !parts.next().is_some_and(|second| second.starts_with('='))
                && !FLAGS.split(' ').any(|flag| first.eq_ignore_ascii_case(flag))
        })
    }
}

/// The offset of the `>` that ends a tag's attributes, or else how far the search went.
fn closing_angle(text: &str, may_nest: bool) -> Result<usize, usize> {
    let (mut quote, mut braces, mut last) = (None, 0, b' ');
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            _ if quote.is_some() => quote = quote.filter(|&open| open != byte),
            b'{' if may_nest && (braces > 0 || last == b'=') => braces += 1,
            b'}' if braces > 0 => braces -= 1,
            _ if braces > 0 => {}
            b'"' | b'\'' if may_nest && last == b'=' => quote = Some(byte),
            b'>' => return Ok(offset),
            b'<' => return Err(offset),
            b'\n' if super::prose::ends_line(text, offset + 1) => return Err(offset),
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            last = byte;
        }
    }
    Err(text.len())
}
