//! ConditionalQA (Sun et al., 2022): questions about public policies, whose answers have conditions.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use regex::regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Answer, Data, DataFiles, Dataset, Example, Reference};
use crate::Result;
use crate::component::Catalog;
use crate::document::{Document, Format, Node, NodeId, Outline};
use crate::support::error::{Blame, bad_input, require};
use crate::support::files;

/// The `meta` key of a node's original element, including its tags.
const ELEMENT: &str = "element";

/// ConditionalQA v1.0: `documents.json` beside `train.json`, `dev.json` and `test_no_answer.json`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ConditionalQa {}

#[derive(Deserialize)]
struct Page {
    title: String,
    url: String,
    contents: Vec<String>,
}

#[derive(Deserialize)]
struct Question {
    id: String,
    url: String,
    scenario: String,
    question: String,
    /// Absent in the test split, and empty where the document has no answer.
    answers: Option<Vec<(String, Vec<String>)>>,
    #[serde(default)]
    evidences: Vec<String>,
}

impl Dataset for ConditionalQa {
    fn is_benchmark(&self) -> bool {
        true
    }

    fn provides(&self) -> &[&str] {
        &["answers", "evidence"]
    }

    fn load(&self, files: &DataFiles, _: &Catalog<dyn Format>) -> Result<Data> {
        let path = files.find("documents.json")?;
        let path =
            path.ok_or_else(|| bad_input!("{files}: no `documents.json` of ConditionalQA"))?;
        let mut documents = HashMap::new();
        for page in files::read_json::<Vec<Page>>(path)? {
            let document =
                page.document().blame(format_args!("{}: {}", path.display(), page.url))?;
            let earlier = documents.insert(page.url.clone(), Arc::new(document));
            require!(
                earlier.is_none(),
                "{}: two documents have the url {}",
                path.display(),
                page.url
            );
        }
        let mut data = Data::default();
        let names = |split| vec![format!("{split}.json"), format!("{split}_no_answer.json")];
        for (split, path) in files.find_splits(names)? {
            let example = |question: Question| {
                let document = documents.get(&question.url).with_context(|| {
                    format!(
                        "question {} is about {}, which `documents.json` lacks",
                        question.id, question.url
                    )
                });
                Ok(question.example(document.blame(path.display())?.clone()))
            };
            let examples = files::read_json::<Vec<Question>>(path)?.into_iter().map(example);
            data.splits.insert(split, examples.collect::<Result<_>>()?);
        }
        require!(
            !data.splits.is_empty(),
            "{files}: no questions; expected `train.json`, `dev.json` or `test_no_answer.json`"
        );
        count_conditions(&mut data);
        Ok(data)
    }
}

/// The questions of one file without their documents, which scoring does not need.
pub(crate) fn read_questions(path: &Path) -> Result<Vec<Example>> {
    let nothing = Arc::new(Outline::new("", "").finish()?);
    let questions = files::read_json::<Vec<Question>>(path)?.into_iter();
    Ok(questions.map(|question| question.example(nothing.clone())).collect())
}

/// The node as the official files quote it, such as `<p>text</p>`. For other data, just its text.
pub(crate) fn element_of(node: &Node) -> &str {
    node.meta(ELEMENT).and_then(|element| element.as_str()).unwrap_or(node.text())
}

/// The tag and text of `<tag>text</tag>`. The files are not HTML, so nothing is unescaped.
pub(crate) fn split_element(element: &str) -> Option<(&str, &str)> {
    let pattern = regex!(r"(?s)^\s*<(\w+)>(.*)</\w+>\s*$");
    pattern.captures(element).map(|found| found.extract().1).map(|[tag, text]| (tag, text))
}

impl Page {
    fn document(&self) -> Result<Document> {
        let (mut outline, mut nodes) = (Outline::new(&self.url, &self.title), Vec::new());
        for (index, element) in self.contents.iter().enumerate() {
            let (tag, text) = split_element(element).with_context(|| {
                format!("`contents[{index}]` is not an element like `<p>…</p>`")
            })?;
            let tag = tag.to_lowercase();
            nodes.push(match tag.strip_prefix('h').and_then(|rank| rank.parse().ok()) {
                Some(rank) => outline.heading(rank, text),
                None => outline.block(&tag, text),
            });
        }
        let mut document = outline.finish()?;
        for (node, element) in nodes.into_iter().zip(&self.contents) {
            document.set_meta(node, ELEMENT, element.as_str().into());
        }
        Ok(document)
    }
}

/// The nodes that equal any of `elements`. A repeated element matches every occurrence.
fn places_of<'a>(document: &'a Document, elements: &'a [String]) -> impl Iterator<Item = NodeId> {
    let is_quoted =
        |&id: &NodeId| elements.iter().any(|element| element == element_of(document.node(id)));
    document.reading_order().iter().copied().filter(is_quoted)
}

impl Question {
    fn example(self, document: Arc<Document>) -> Example {
        let reference = self.answers.map(|answers| Reference {
            answers: answers
                .into_iter()
                .map(|(text, conditions)| Answer { text, conditions, score: None })
                .collect(),
            evidence: places_of(&document, &self.evidences).collect(),
            ..Reference::default()
        });
        let question = format!("{} {}", self.scenario.trim(), self.question.trim());
        Example::new(self.id, document, Some(question), reference.into_iter().collect())
    }
}

/// Counts the conditions that match no element of their document, and so can never be predicted.
fn count_conditions(data: &mut Data) {
    let (mut all, mut unmatched) = (0, 0);
    for example in data.splits.values().flatten() {
        let answers = example.references.iter().flat_map(|reference| &reference.answers);
        for condition in answers.flat_map(|answer| answer.conditions.chunks(1)) {
            all += 1;
            unmatched += usize::from(places_of(&example.document, condition).next().is_none());
        }
    }
    data.count("conditions", all);
    data.count("unmatched_conditions", unmatched);
    data.notes.push(format!("{unmatched} of {all} conditions match no element"));
}
