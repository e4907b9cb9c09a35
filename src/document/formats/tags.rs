//! Limits on the tags of HTML and XML, checked before a parser spends time and memory on them.

use std::sync::LazyLock;

use regex::Regex;

use crate::Result;
use crate::support::error::Blame;
use crate::support::{files, limits};

/// A tag, or a comment, CDATA section, script or stylesheet, in which `<` opens no tag.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xis)
        <!-- .*? (?:-->|\z)
      | <!\[CDATA\[ .*? (?:\]\]>|\z)
      | <(?:script|style) [\s>] .*? (?:</(?:script|style)>?|\z)
      | </?[a-z] (?: = \s* "[^"]*" | = \s* '[^']*' | [^>] )*"#;
    Regex::new(pattern).expect("a valid pattern")
});
static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[^\s/=]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|\S*))?"#).expect("a valid pattern")
});

pub(super) fn check(text: &str) -> Result<()> {
    limits::MARKUP.check_count(text.matches('<'))?;
    for found in TAG.find_iter(text).filter(|found| found.len() > limits::ATTRIBUTES.most) {
        let tag = found.as_str();
        let name = tag[1..].split([' ', '\t', '\r', '\n', '>']).next().unwrap_or_default();
        let tag = match &*name.to_lowercase() {
            "script" | "style" => tag.split('>').next().unwrap_or_default(),
            _ if name.starts_with('!') => continue,
            _ => tag,
        };
        // The first match is the tag's name.
        if let Err(error) = limits::ATTRIBUTES.check_count(ATTRIBUTE.find_iter(tag).skip(1)) {
            return Err(error).blame(format_args!("line {}", files::line_at(text, found.start())));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_attributes_count_as_attributes() {
        let words = "a ".repeat(limits::ATTRIBUTES.most);
        for text in [
            format!("<p {words}>"),
            format!("<path d=\"{words} > {words}\" e='{words}'/>{words}"),
            format!("<!-- <b {words}{words} -->"),
            format!("<![CDATA[ <b {words}{words} ]]>"),
            format!("<SCRIPT>if (a<b {words}{words})</SCRIPT>"),
        ] {
            check(&text).unwrap();
        }
        assert_eq!(
            check(&format!("<!-- -->\n<p b='>' {words}>")).unwrap_err().to_string(),
            "line 2: more than 1,000 attributes, the limit for a tag"
        );
    }
}
