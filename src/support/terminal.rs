//! Keeps the escape sequences in documents and file names from reaching a terminal.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// `text` without escape sequences, and with a space for any other control character but a line
/// end or a tab.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        let sequence = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\p{Cc}]*(?:\x07|\x1b\\)";
        Regex::new(&format!(r"({sequence})|[\p{{Cc}}--[\n\t]]")).expect("a valid pattern")
    });
    CONTROL.replace_all(text, |found: &Captures| if found.get(1).is_some() { "" } else { " " })
}

/// Escapes DEL and the C1 control characters, which JSON allows unescaped in a string.
pub(crate) fn printable_json(json: &str) -> Cow<'_, str> {
    static CONTROL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\x7f-\x9f]").expect("a valid pattern"));
    CONTROL.replace_all(json, |found: &Captures| {
        found[0].chars().map(|control| format!("\\u{:04x}", u32::from(control))).collect::<String>()
    })
}
