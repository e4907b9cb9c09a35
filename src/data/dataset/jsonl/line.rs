//! One example as a line gives it, before its document is read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::fields::{self, Fields};
use super::quotes::QuoteIndex;
use super::{record, rows};
use crate::Result;
use crate::data::dataset::{Answer, Reference};
use crate::document::NodeId;
use crate::support::progress::note;
use crate::support::wording::{excerpt, quoted, suggest};

const KEYS: [&str; 9] =
    ["id", "document", "text", "format", "question", "answers", "conditions", "label", "evidence"];
/// Further spellings of those keys, and what SQuAD adds.
const OTHER_KEYS: [&str; 3] = ["answer", "condition", "is_impossible"];
/// The keys that are gold only for a task that needs them, and otherwise metadata.
const TASK_KEYS: [&str; 4] = ["labels", "node_labels", "summary", "value"];
const PARTS: [&str; 3] = ["answers", "label", "evidence"];
const ANSWER_KEYS: [&str; 2] = ["text", "conditions"];

pub(crate) struct Line {
    /// The example's id. By default it is the file's name and the line's number.
    pub id: String,
    pub question: Option<String>,
    /// Why `label` is not one label. That matters only where the gold is read.
    label_mistake: Option<String>,
    pub document: Option<String>,
    pub text: Option<String>,
    pub(super) format: Option<String>,
    pub meta: Map<String, Value>,
    /// The gold parts that are there but blank.
    pub(super) blank: Vec<&'static str>,
    answers: Option<Vec<Answer>>,
    label: Option<String>,
    evidence: Option<Vec<String>>,
    labels: Option<Vec<String>>,
    /// Quotations or node ids, each with its label.
    node_labels: Vec<(String, String)>,
    summaries: Vec<String>,
    value: Option<f64>,
}

/// The keys of a file that were not read.
#[derive(Default)]
struct Unknown {
    of_lines: BTreeSet<String>,
    of_answers: BTreeSet<String>,
}

impl Line {
    /// Converts each line of a file for a task that `needs` these parts, and prints a note on the
    /// keys that are not read. All errors name the line.
    pub fn read_all<T>(
        path: &Path,
        needs: &[&str],
        mut convert: impl FnMut(Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let name = path.file_name().unwrap_or_default().display();
        let (mut unknown, mut converted) = (Unknown::default(), Vec::new());
        let wanted = TASK_KEYS.into_iter().filter(|key| needs.contains(key));
        let keys = KEYS.into_iter().chain(wanted).collect_vec();
        let outcome = rows::read(path, |number, record| {
            let (is_nested, mut position) = (record::nested_key(&record).is_some(), 0);
            record::flatten(record, &mut |entries| {
                position += 1;
                let inner = if is_nested { format!(".{position}") } else { String::new() };
                let place = format!("{name}:{number}{inner}");
                let line = Self::of(entries, &keys, place, &mut unknown);
                converted.push(line.and_then(&mut convert).map_err(|error| match is_nested {
                    true => error.context(format!("question {position}")),
                    false => error,
                })?);
                Ok(())
            })
        });
        let (file, mut metadata) = (path.display(), Vec::new());
        for key in &unknown.of_lines {
            match suggest(key, &keys) {
                near if near.ends_with('?') => note(format!("{file}: `{key}` is not read; {near}")),
                _ => metadata.push(key),
            }
        }
        if !metadata.is_empty() {
            note(format!("{file}: kept as metadata, which no model reads: {}", quoted(metadata)));
        }
        for key in &unknown.of_answers {
            note(format!("{file}: an answer's `{key}` is not read; {}", suggest(key, ANSWER_KEYS)));
        }
        outcome.map(|_| converted)
    }

    /// Reads `keys`, and keeps the other entries as metadata.
    fn of(
        entries: Map<String, Value>,
        keys: &[&str],
        place: String,
        unknown: &mut Unknown,
    ) -> Result<Self> {
        let has_document = |(key, value): (&String, &Value)| {
            record::is_among(key, &["document", "text"]) && !fields::is_blank(value)
        };
        let context = if entries.iter().any(has_document) { &[][..] } else { &["context"] };
        let is_read =
            |key: &str| [keys, &OTHER_KEYS, context].iter().any(|it| record::is_among(key, it));
        let (entries, meta): (Map<_, _>, Map<_, _>) =
            entries.into_iter().partition(|(key, _)| is_read(key));
        let new = meta.keys().filter(|key| !unknown.of_lines.contains(*key)).cloned().collect_vec();
        unknown.of_lines.extend(new);
        let mut fields = Fields::new(entries)?;
        let shared = fields.texts("conditions")?.unwrap_or_default();
        let mut answers: Option<Vec<_>> = fields
            .list("answers")?
            .map(|items| items.into_iter().map(|item| answer(item, unknown)).try_collect())
            .transpose()?;
        // SQuAD 2.0 marks the questions that have no answer.
        if fields.take("is_impossible") == Some(true.into()) {
            answers.get_or_insert_default();
        }
        ensure!(
            shared.is_empty() || answers.iter().flatten().next().is_some(),
            "`conditions` without an answer"
        );
        answers.iter_mut().flatten().for_each(|answer| answer.conditions.extend(shared.clone()));
        // The indentation of a document's first line can matter, so `text` is not trimmed.
        let text = fields.text("text")?.or(fields.text("context")?);
        let labels = match fields.texts("labels")? {
            None if keys.contains(&"labels") => fields.texts("label")?,
            labels => labels,
        };
        let label = fields.trimmed("label");
        let mut line = Self {
            id: fields.trimmed("id")?.unwrap_or(place),
            question: fields.trimmed("question")?,
            document: fields.trimmed("document")?,
            text,
            format: fields.trimmed("format")?,
            meta,
            blank: Vec::new(),
            answers,
            label_mistake: label.as_ref().err().map(|error| format!("{error:#}")),
            label: label.unwrap_or_default(),
            evidence: fields.texts("evidence")?,
            labels,
            node_labels: node_labels(fields.take("node_labels")).context("`node_labels`")?,
            summaries: fields.texts("summary")?.unwrap_or_default(),
            value: fields.trimmed("value")?.map(|text| number(&text)).transpose()?,
        };
        let lacking = line.lacks().into_iter().chain(TASK_KEYS);
        line.blank = lacking.filter(|&part| fields.blank.contains(part)).collect();
        Ok(line)
    }

    /// Which of `answers`, `label` and `evidence` the line does not give.
    fn lacks(&self) -> Vec<&'static str> {
        let given = [self.answers.is_some(), self.label.is_some(), self.evidence.is_some()];
        PARTS
            .into_iter()
            .zip(given)
            .filter(|(_, is_given)| !is_given)
            .map(|(part, _)| part)
            .collect()
    }

    /// The line's gold annotation, or `None` if it has only a question.
    pub(super) fn reference(&self, document: &QuoteIndex) -> Result<Option<Reference>> {
        if let Some(mistake) = &self.label_mistake {
            bail!("{mistake}");
        }
        let lacks = self.lacks();
        let has_more = self.labels.is_some()
            || self.value.is_some()
            || self.node_labels.len() + self.summaries.len() > 0;
        if lacks.len() == PARTS.len() && !has_more {
            return Ok(None);
        }
        let mut answers = self.answers.clone().unwrap_or_default();
        for answer in &mut answers {
            let nodes = document.find_all(&answer.conditions).context("`conditions`")?;
            answer.conditions =
                nodes.into_iter().map(|id| document.text(id).to_owned()).unique().collect();
        }
        let evidence = document
            .find_all(self.evidence.as_deref().unwrap_or_default())
            .context("`evidence`")?;
        Ok(Some(Reference {
            answers,
            label: self.label.clone(),
            evidence,
            labels: self.labels.clone(),
            node_labels: self.labelled_nodes(document).context("`node_labels`")?,
            summaries: self.summaries.clone(),
            value: self.value,
            lacks,
            ..Reference::default()
        }))
    }

    fn labelled_nodes(&self, document: &QuoteIndex) -> Result<Vec<(NodeId, String)>> {
        let mut labels = BTreeMap::new();
        for (quote, label) in &self.node_labels {
            for node in document.find(quote)? {
                if let Some(other) = labels.insert(node, label).filter(|&other| other != label) {
                    let text = excerpt(document.text(node));
                    bail!("\"{text}\" is labelled both `{other}` and `{label}`; name nodes by id");
                }
            }
        }
        Ok(labels.into_iter().map(|(node, label)| (node, label.clone())).collect())
    }
}

/// An object from quotations to labels, or a list of pairs or of objects with `node` or `text`, and
/// `label`. Parquet fills an object with nulls for the keys of other rows.
fn node_labels(value: Option<Value>) -> Result<Vec<(String, String)>> {
    let pair = |item: Value| {
        let mut quotes = [&item[0], &item["node"], &item["text"], &item["key"]].into_iter();
        let mut labels = [&item[1], &item["label"], &item["value"]].into_iter();
        let both = quotes.find(|it| !it.is_null()).zip(labels.find(|it| !it.is_null()));
        let (quote, label) = both.context("each item needs `node` or `text`, and `label`")?;
        Ok((fields::text(quote.clone())?, label.clone()))
    };
    let pairs: Vec<_> = match value {
        None => Vec::new(),
        Some(Value::Object(entries)) => entries.into_iter().collect(),
        Some(Value::Array(items)) => items.into_iter().map(pair).collect::<Result<_>>()?,
        Some(_) => bail!("expected an object that gives a label for each quotation or node id"),
    };
    let labelled = pairs.into_iter().filter(|(_, label)| !fields::is_blank(label));
    labelled.map(|(quote, label)| Ok((quote, fields::text(label)?.trim().to_owned()))).collect()
}

fn number(text: &str) -> Result<f64> {
    let number = text.replace('−', "-").parse().ok().filter(|it: &f64| it.is_finite());
    number.with_context(|| {
        let text = excerpt(text);
        format!("`value` is `{text}`; write a number with a decimal point, and no unit or commas")
    })
}

fn answer(value: Value, unknown: &mut Unknown) -> Result<Answer> {
    let Value::Object(entries) = value else {
        return Ok(Answer::new(fields::text(value).context("`answers`")?.trim()));
    };
    let mut fields = Fields::new(entries)?;
    let text = fields.trimmed("text")?.context("an answer needs one `text`")?;
    let conditions = fields.texts("conditions")?.unwrap_or_default();
    unknown.of_answers.extend(fields.unknown(&["conditions", "answer_start"]));
    Ok(Answer { text, conditions, score: None })
}
