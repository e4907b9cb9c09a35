//! Keeps the credentials in URLs, and the hub's token, out of messages and stored files.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// Stands in place of a secret.
pub(crate) const MASK: &str = "***";

/// Query keys that say which file is wanted. The value of any other key may be a token.
const PUBLIC_KEYS: [&str; 7] =
    ["format", "export", "ref", "revision", "version", "split", "download"];
const TOKEN_VARIABLES: [&str; 2] = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"];

/// A URL within other text. A URL parser would not do, since a mistyped URL is printed too.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x)
        [A-Za-z][A-Za-z0-9+.-]+ ://?  # A URL that was taken for a path has lost a slash.
        (?<user>
            # A password may have unescaped characters, but does not look like a port.
            (?: [^\s/:@"'\[]* : (?: [^\d\s"@] | \d+ [^\d/\s?\#'",:)\]@] ) [^\n@"]* @ )?
            (?: [^\s/?\#"]* @ )?
        )
        [^\s"'?\#]*
        (?: \? (?<query> (?: [^\s"'`\#] | '\w )* ) )?
    "#;
    Regex::new(pattern).expect("a valid pattern")
});

/// Where `text` has the user and password of a URL, or a value of its query, in order.
pub(crate) fn find(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    for url in URL.captures_iter(text) {
        let user = url.name("user").filter(|user| user.len() > 1);
        secrets.extend(user.map(|user| user.start()..user.end() - 1));
        let Some(query) = url.name("query") else { continue };
        let mut start = query.start();
        // The sentence around a URL may go on without a space.
        for pair in query.as_str().trim_end_matches([':', ';', ',', ')']).split('&') {
            let is_key = |key: &str| key.len() <= 20 || key.contains(['-', '_']);
            let keyed = pair
                .split_once('=')
                .filter(|(key, value)| is_key(key) && !value.trim_matches('=').is_empty());
            let (key, value) = keyed.unwrap_or(("", pair));
            let end = start + pair.len();
            if !is_public(key, value) {
                secrets.push(end - value.len()..end);
            }
            start = end + 1;
        }
    }
    secrets
}

fn is_public(key: &str, value: &str) -> bool {
    let is_small_number = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_small_number || ["true", "false"].contains(&value) || PUBLIC_KEYS.contains(&key)
}

/// `text` with [`MASK`] in place of each secret in a URL.
pub(crate) fn redact(text: &str) -> String {
    replace(text, MASK)
}

/// `text` with `mask` in place of each secret in a URL.
pub(crate) fn replace(text: &str, mask: &str) -> String {
    let (mut redacted, mut end) = (String::new(), 0);
    for secret in find(text) {
        redacted.extend([&text[end..secret.start], mask]);
        end = secret.end;
    }
    redacted + &text[end..]
}

/// Where the byte at `offset` of `text` lies after [`redact`].
pub(crate) fn offset_after_redacting(text: &str, offset: usize) -> usize {
    let earlier = find(text).into_iter().take_while(|secret| secret.start < offset);
    earlier
        .fold(offset, |moved, secret| moved + MASK.len() - (secret.end.min(offset) - secret.start))
}

/// [`redact`] for every string in `value`.
pub(crate) fn redact_json(mut value: Value) -> Value {
    strings_in(&mut value).into_iter().for_each(|text| *text = redact(text));
    value
}

/// Every string in `value`, at any depth.
pub(crate) fn strings_in(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(strings_in).collect(),
        Value::Object(table) => table.values_mut().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// [`redact`], and also the hub's token, which a server may repeat in its answer.
pub(crate) fn redact_message(text: &str) -> String {
    static HUB_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let own = TOKEN_VARIABLES.into_iter().flat_map(std::env::var);
        // A placeholder such as `none` would take common words out of messages.
        let own = own.filter(|token| token.trim().len() > 5);
        let patterns: String = own.map(|token| regex::escape(token.trim()) + "|").collect();
        Regex::new(&(patterns + r"\bhf_[A-Za-z0-9]{30,}")).expect("an escaped pattern")
    });
    redact(&HUB_TOKEN.replace_all(text, MASK))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_passwords_and_tokens_go_and_the_rest_stays() {
        for (text, expected) in [
            ("http://me:pw@h:80/d.tgz?token=abc#*.json", "http://***@h:80/d.tgz?token=***#*.json"),
            ("HTTPS://ghp_abc@h/d", "HTTPS://***@h/d"),
            ("http://me@work.org:p@ss@h/d", "http://***@h/d"),
            ("http://me:p/s#s? 'x@h/d", "http://***@h/d"),
            ("http://me:1234@h/d", "http://***@h/d"),
            ("/home/s3:/key:pw@h/d: not found", "/home/s3:/***@h/d: not found"),
            (
                "http://h/d?dl=1&X-Amz-Signature=a%2F=&b: no",
                "http://h/d?dl=1&X-Amz-Signature=***&***: no",
            ),
            ("http://h/d?c2VjcmV0==", "http://h/d?***"),
            ("['http://h/a?k=x','http://u:p@h/b']", "['http://h/a?k=***','http://***@h/b']"),
            ("for url (http://h/a?sig=x)", "for url (http://h/a?sig=***)"),
        ] {
            assert_eq!(redact(text), expected);
            assert_eq!(redact(expected), expected);
        }
        for text in [
            "http://localhost:8080/d.tgz for runs/led@quick",
            "https://h/a@v1/d.tgz?download=true&format=tar#*/x?.json",
            "http://[::1]:80/d, mail me@h. Why?",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn an_offset_stays_with_its_text() {
        let text = "a = 'http://me:password@h/d?t=x', b = 1";
        let moved = offset_after_redacting(text, text.find('b').unwrap());
        assert_eq!(&redact(text)[moved..], "b = 1");
    }
}
