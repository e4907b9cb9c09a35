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
/// The sharing links of Dropbox and Nextcloud have tokens of this length.
const MIN_TOKEN_LENGTH: usize = 15;

/// A URL within other text. A URL parser would not do, since a mistyped URL is printed too.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x)
        [A-Za-z][A-Za-z0-9+.-]+ ://?  # A URL that was taken for a path has lost a slash.
        (?<user>
            # A password may have unescaped characters, but does not look like a port.
            (?: [^\s/:@"'\[]* : (?: [^\d\s"@] | \d+ [^\d/\s?\#'",:)\]@] ) [^\n@"]* @ )?
            (?: [^\s/?\#"]* @ )?
        )
        [^\s"'?\#/]*
        (?<path> [^\s"'?\#]* )
        (?: \? (?<query> (?: [^\s"'`\#] | '\w )* ) )?
    "#;
    Regex::new(pattern).expect("a valid pattern")
});

/// The byte ranges of the secrets in the URLs of `text`, in order: a user with any password, tokens
/// in the path, and the values of the query.
pub(crate) fn find(text: &str) -> Vec<Range<usize>> {
    static PATH_PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\w*%+=~-]+").expect("a valid pattern"));
    let mut secrets = Vec::new();
    for url in URL.captures_iter(text) {
        let user = url.name("user").filter(|user| user.len() > 1);
        secrets.extend(user.map(|user| user.start()..user.end() - 1));
        if let Some(path) = url.name("path").filter(|_| url[0].to_lowercase().starts_with("http")) {
            let tokens = PATH_PART.find_iter(path.as_str()).filter(|part| is_token(part.as_str()));
            secrets.extend(tokens.map(|it| path.start() + it.start()..path.start() + it.end()));
        }
        let Some(query) = url.name("query") else { continue };
        let mut start = query.start();
        // The sentence around a URL may go on without a space.
        for pair in query.as_str().trim_end_matches([':', ';', ',', ')']).split('&') {
            // A bare base64 token can hold `=` too.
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
    // Some servers separate parameters with `;`, so a value with `=` holds a further one.
    let names_file = PUBLIC_KEYS.contains(&key) && !value.contains('=') && !is_token(value);
    is_small_number || ["true", "false"].contains(&value) || names_file
}

/// Whether a part of a URL grants access, as the random part of a sharing link does, or is the
/// [`MASK`] of such a part.
fn is_token(part: &str) -> bool {
    static KNOWN_FORM: LazyLock<Regex> = LazyLock::new(|| {
        let uuid = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
        let parameter = r"(token|secret|password|key|auth|sig|signature|hmac|sessionid)=";
        Regex::new(&format!("(?i){uuid}|{parameter}")).expect("a valid pattern")
    });
    let mut runs = part.split(|character: char| !character.is_ascii_alphanumeric());
    part.starts_with(MASK) || KNOWN_FORM.is_match(part) || runs.any(looks_random)
}

/// Whether a long run of letters and digits changes between digits, lower case and upper case more
/// often than a name does. A git commit, which pins a public data set, does not count.
fn looks_random(run: &str) -> bool {
    let pairs = || run.bytes().zip(run.bytes().skip(1));
    let at_digits = pairs().filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit()).count();
    let at_capitals =
        pairs().filter(|(a, b)| a.is_ascii_lowercase() && b.is_ascii_uppercase()).count();
    let is_commit = run.len() == 40 && run.bytes().all(|byte| byte.is_ascii_hexdigit());
    let changes_often = at_digits >= 3 || 5 * (at_digits + at_capitals) >= run.len();
    run.len() >= MIN_TOKEN_LENGTH && changes_often && !is_commit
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
            ("http://h/d?format=csv;token=abc", "http://h/d?format=***"),
            ("http://h/d?download=q7Lm2Xw9Zr4Tb8Kd", "http://h/d?download=***"),
            ("https://h/s/k3x9q0w7m2zt5hb/d.tgz?dl=1", "https://h/s/***/d.tgz?dl=1"),
            ("https://h/s/oXpWqTnRzKbMyLc/download", "https://h/s/***/download"),
            ("https://h/t/tk-3f2b8c1e-77aa-4d0e-9b1c-0a5d6e7f8a9b/d", "https://h/t/***/d"),
            ("https://h/bot12:AAq7Lm2Xw9Zr4Tb8Kd-x_1/d", "https://h/bot12:***/d"),
            ("https://h/exp=1~hmac=ab/d;jsessionid=1A", "https://h/***/d;***"),
            ("https://u:p@h/9c1f04be7a3d58e2f6b0.tgz?k=x", "https://***@h/***.tgz?k=***"),
        ] {
            assert_eq!(redact(text), expected);
            assert_eq!(redact(expected), expected);
        }
        for text in [
            "http://localhost:8080/d.tgz for runs/led@quick",
            "https://h/a@v1/d.tgz?download=true&format=tar#*/x?.json",
            "http://[::1]:80/d, mail me@h. Why?",
            "https://h/LongDocumentStructure2021/ms-marco-MiniLM-L6-v2/split=train/my%20data%201.json",
            "https://h/ConditionalQA/archive/77bd295952daf415548b3244db10880d3d55cfe0.tar.gz",
            "https://h/pmc/PMC2206488/20240131093000123/d.tgz?ref=refs/tags/v1.2",
            "file:///tmp/k3x9q0w7m2zt5hb/d.tgz",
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
