//! Attribute lists such as `{#id .class}`, which style a page and do not show on it.

use std::sync::LazyLock;

use pulldown_cmark::{CowStr, Event, TagEnd};
use regex::{Regex, regex};

const NAME: &str = r"(?:\#[\w:.-]+|\.[A-Za-z_][\w.:-]*)";
const SETTING: &str = r#"[\w-]+=(?:"[^"{}]*"|'[^'{}]*'|[^\s{}]+)"#;

/// The attributes whose value a box, a tab or a component shows, in the order of reading.
const SHOWN: [&str; 9] = [
    "title",
    "label",
    "header",
    "heading",
    "summary",
    "question",
    "subtitle",
    "description",
    "text",
];

/// The parser's own option for headings would also take the end of `GET /users/{id}`.
static AFTER_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let list = format!(
        r#"\{{:?\s*(?:{SETTING}\s+)*(?:{NAME}|-|[\w-]+="[^"{{}}]*")(?:\s+(?:{NAME}|{SETTING}|-))*\s*\}}"#
    );
    Regex::new(&format!(r"(?:\s+\#+\s)?(?:\s*(?:{list}|\{{:? *\#[^{{}}]+\}}))+$"))
        .expect("a valid pattern")
});
static AFTER_INLINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"^\{{:?(?:\s*(?:{NAME}|{SETTING}))+\s*\}}")).expect("a valid pattern")
});
/// Pandoc's `[words]{.class}`.
static SPAN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"\[([^\[\]]*)\]\{{(?:\s*(?:{NAME}|{SETTING}))+\s*\}}"))
        .expect("a valid pattern")
});
/// MyST puts a role before a code span.
static ROLE: LazyLock<Regex> = LazyLock::new(|| {
    let roles = "abbr|class|cite|command|doc|download|eq|file|func|guilabel|kbd|math|menuselection|meth|mod|numref|ref|sub|sup|term";
    Regex::new(&format!(r"\{{(?:py:)?({roles})\}}$")).expect("a valid pattern")
});

pub(super) fn remove(events: &mut [Event]) {
    let without =
        |pattern: &Regex, text: &str| CowStr::from(pattern.replace(text, "").into_owned());
    for index in 1..events.len() {
        match &mut events[index - 1..=index] {
            [Event::Text(text), Event::End(TagEnd::Heading(_))] => {
                *text = SPAN.replace_all(text, "$1").into_owned().into();
                *text = without(&AFTER_HEADING, text)
            }
            [Event::Text(text), next @ Event::Code(_)] => {
                let is_raised = ROLE.captures(text).is_some_and(|role| &role[1] == "sup");
                *text = without(&ROLE, text);
                if let (true, Event::Code(raised)) = (is_raised, &*next) {
                    *next = Event::InlineHtml(format!("<sup>{}</sup>", escaped(raised)).into());
                }
            }
            [
                Event::Code(_)
                | Event::End(TagEnd::Link | TagEnd::Image | TagEnd::Emphasis | TagEnd::Strong),
                Event::Text(text),
            ] => *text = without(&AFTER_INLINE, text),
            _ => {}
        }
        if let [Event::Text(text), next] = &mut events[index - 1..=index]
            && *next != Event::End(TagEnd::CodeBlock)
            && text.contains("]{")
        {
            *text = SPAN.replace_all(text, "$1").into_owned().into();
        }
    }
}

/// The `key="value"` pairs of a tag or a directive. JSX may also write `key={"value"}`.
pub(super) fn pairs(attributes: &str) -> impl Iterator<Item = (&str, &str)> {
    let pattern = regex!(r#"([\w-]+)\s*=\s*(?:\{\s*)?(?:"([^"]*)"|'([^']*)'|`([^`]*)`)"#);
    pattern.captures_iter(attributes).map(|pair| {
        let (_, [key, value]) = pair.extract();
        (key, value)
    })
}

pub(super) fn value<'a>(attributes: &'a str, key: &str) -> Option<&'a str> {
    pairs(attributes).find(|&(own, _)| own == key).map(|(_, value)| value)
}

/// The values of the attributes that the rendered page shows, in reading order.
pub(super) fn labels(attributes: &str) -> Vec<&str> {
    SHOWN.iter().filter_map(|key| value(attributes, key)).collect()
}

/// An attribute's value as the text of an HTML element.
pub(super) fn escaped(value: &str) -> String {
    value.replace('<', "&lt;").replace('\n', " ")
}

/// The default title of an admonition: `Warning` for the kind `warning`.
pub(super) fn capitalized(kind: &str) -> String {
    let mut letters = kind.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters.flat_map(char::to_lowercase)).collect()
}
