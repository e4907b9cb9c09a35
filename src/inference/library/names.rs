//! The name of a product or a company in a question. It says which documents to search, but would
//! pull up their introductions if it also ranked the passages.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;
use regex::regex;

use crate::document::Document;
use crate::support::bm25;

/// A question with fewer other words asks about the name itself.
const FEWEST_WORDS: usize = 2;

/// What the documents are called, in lower case and with spaces between words.
#[derive(Default)]
pub(super) struct Names {
    /// Whole titles and file names.
    whole: HashSet<String>,
    /// Their first words, and those of their folders.
    leading: HashSet<String>,
}

pub(super) fn words(text: &str) -> String {
    text.split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .join(" ")
        .to_lowercase()
}

/// The names of a document's folder and file.
pub(super) fn of_file(document: &Document) -> [String; 2] {
    let path = Path::new(document.id());
    [path.parent().and_then(Path::file_name), path.file_stem()]
        .map(|part| words(&part.unwrap_or_default().to_string_lossy()))
}

impl Names {
    pub fn add(&mut self, document: &Document) {
        let ([folder, file], title) = (of_file(document), document.node(document.root()).text());
        // An acronym that opens a title is a topic, as in "HTTP caching".
        let opening = title.split(' ').next().filter(|word| word.contains(char::is_lowercase));
        let all = [folder, file.clone(), words(opening.unwrap_or_default())];
        self.leading.extend(all.iter().filter_map(|it| it.split(' ').next()).map(String::from));
        self.whole.extend([file, words(title)]);
    }

    /// The names in `question`, and the question without them.
    pub fn split(&self, question: &str) -> (Vec<String>, String) {
        let (mut names, mut rest, mut opens_sentence) = (Vec::new(), Vec::<String>::new(), true);
        for token in question.split_whitespace() {
            let end = regex!(r"(['’]s)?\W*$").find(token).map_or(token.len(), |it| it.start());
            let (core, tail) = token.split_at(end);
            let (name, skipped) = (words(core), usize::from(opens_sentence));
            opens_sentence = tail.ends_with(['.', '?', '!']);
            // A file called "warranty" has a topic's name, which no question writes as a name.
            let is_spelt_as_name =
                core.chars().skip(skipped).any(char::is_uppercase) || name.contains(' ');
            let is_known = self.whole.contains(&name) || self.leading.contains(&name);
            if !(is_spelt_as_name && is_known) || bm25::stems(&name).is_empty() {
                rest.push(token.to_owned());
                continue;
            }
            names.push(name);
            let after = tail.strip_prefix("'s").or(tail.strip_prefix("’s"));
            rest.pop_if(|word| {
                after.is_none() && regex!("(?i)^(at|in|for|with|under|of|from|by)$").is_match(word)
            });
            rest.last_mut().into_iter().for_each(|last| *last += after.unwrap_or(tail));
        }
        let rest = rest.join(" ");
        let is_enough = bm25::stems(&rest).split_whitespace().count() >= FEWEST_WORDS;
        (names, if is_enough { rest } else { question.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::DocumentBuilder;

    #[test]
    fn only_the_names_of_documents_leave_a_question() {
        let mut names = Names::default();
        for (path, title) in [
            ("acme/leave.md", "Paid leave"),
            ("tea-timer.md", "HTTP API"),
            ("a.pdf", "Brimwell K2"),
        ] {
            names.add(&DocumentBuilder::new(path, title).finish().unwrap());
        }
        for (question, found, rest) in [
            ("How much leave do I get at Acme?", "acme", "How much leave do I get?"),
            ("Does Brimwell's lid lock?", "brimwell", "Does lid lock?"),
            (
                "Which port does tea-timer use for HTTP?",
                "tea timer",
                "Which port does use for HTTP?",
            ),
            ("Paid leave in Canada lasts how long?", "", "Paid leave in Canada lasts how long?"),
            ("What is Acme?", "acme", "What is Acme?"),
        ] {
            let (own, without) = names.split(question);
            assert_eq!((own.join(", "), without.as_str()), (found.to_owned(), rest));
        }
    }
}
