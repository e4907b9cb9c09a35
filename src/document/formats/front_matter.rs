//! YAML or TOML front matter, which site generators read from the top of a Markdown or HTML file.

use std::sync::LazyLock;

use anyhow::anyhow;
use itertools::Itertools;
use regex::Regex;
use saphyr_parser::{Event, Parser, ScalarStyle};
use toml::de::DeTable;

use crate::Result;
use crate::support::{files, limits};

/// `---` is also a horizontal rule, so the block must start with a key, after any comments.
static YAML: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?m)\A\s*---[ \t]*\n((?:#.*\n|\n)*["']?[\w.-]+["']? *:(?:[ \t].*)?\n(?:.*\n)*?)(?:---|\.\.\.)[ \t]*$"#;
    Regex::new(pattern).expect("a valid pattern")
});
static TOML: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)\A\s*\+\+\+[ \t]*\n((?:.*\n)*?)\+\+\+[ \t]*$").expect("a valid pattern")
});
static BEFORE_TOML_BRACKET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r".*=\s*[\[{]").expect("a valid pattern"));
/// The `title` key with its value, which may continue on indented lines.
static YAML_TITLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?mi)^["']?title["']? *:(.*\n(?:[ \t].*\n|\n)*)"#).expect("a valid pattern")
});

/// The front matter's title, and the text after the front matter.
pub(super) fn split(text: &str) -> Result<(Option<String>, &str)> {
    let Some(found) = YAML.captures(text).or_else(|| TOML.captures(text)) else {
        return Ok((None, text));
    };
    let (settings, start) = found.get(1).map_or(("", 0), |part| (part.as_str(), part.start()));
    let title = if text.trim_start().starts_with('+') { toml_title } else { yaml_title };
    let title = title(settings).map_err(|(offset, cause)| {
        anyhow!("line {}: front matter: {cause}", files::line_at(text, start + offset))
    })?;
    let title = title.map(|title| title.split_whitespace().join(" "));
    Ok((title, &text[found.get_match().end()..]))
}

/// The title if there is one, or an error with its byte offset in the front matter.
type Title = std::result::Result<Option<String>, (usize, String)>;

/// Parses only the title, since other entries may hold a generator's own syntax.
fn yaml_title(settings: &str) -> Title {
    let Some(entry) = YAML_TITLE.captures(settings) else { return Ok(None) };
    let mapping = format!("title: {}", &entry[1]);
    let events = Parser::new_from_str(&mapping).map_ok(|(event, _)| event);
    // The value follows the starts of the stream, the document and the mapping, and the key.
    match events.collect::<std::result::Result<Vec<_>, _>>().unwrap_or_default().get(4) {
        Some(Event::Scalar(text, ScalarStyle::Plain, ..)) if ["~", "null"].contains(&&**text) => {
            Ok(None)
        }
        Some(Event::Scalar(text, ..)) => Ok(Some(text.to_string())),
        _ => {
            Err((entry.get_match().start(), "the title is not YAML text; put it in quotes".into()))
        }
    }
}

fn toml_title(settings: &str) -> Title {
    // The parser limits inline tables and dotted keys each, but not the depth of both together.
    let dots = BEFORE_TOML_BRACKET.find_iter(settings).flat_map(|keys| keys.as_str().matches('.'));
    limits::NESTING.check_count(dots).map_err(|error| (0, error.to_string()))?;
    let table = DeTable::parse(settings).map_err(|error| {
        (error.span().map_or(0, |span| span.start), format!("not TOML: {}", error.message()))
    })?;
    let title = table.get_ref().iter().find(|(key, _)| key.get_ref().eq_ignore_ascii_case("title"));
    Ok(title
        .map(|(_, value)| value.get_ref().as_str().unwrap_or(&settings[value.span()]).to_owned()))
}
