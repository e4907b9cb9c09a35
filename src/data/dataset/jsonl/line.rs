//! One example as a line gives it, before its document is read.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, ensure};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::fields::{self, Fields};
use super::quotes::QuoteIndex;
use super::record;
use crate::Result;
use crate::data::dataset::{Answer, Reference};
use crate::support::files;
use crate::support::progress::note;
use crate::support::wording::suggest;

const KEYS: [&str; 9] =
    ["id", "document", "text", "format", "question", "answers", "conditions", "label", "evidence"];
const PARTS: [&str; 3] = ["answers", "label", "evidence"];
const ANSWER_KEYS: [&str; 2] = ["text", "conditions"];

pub(crate) struct Line {
    /// The example's id. By default it is the file's name and the line's number.
    pub id: String,
    pub question: Option<String>,
    pub document: Option<String>,
    pub text: Option<String>,
    pub(super) format: Option<String>,
    /// Which of `answers`, `label` and `evidence` are there but blank.
    pub(super) blank: Vec<&'static str>,
    answers: Option<Vec<Answer>>,
    label: Option<String>,
    evidence: Option<Vec<String>>,
}

/// The keys of a file that were not read.
#[derive(Default)]
struct Unknown {
    of_lines: BTreeSet<String>,
    of_answers: BTreeSet<String>,
}

impl Line {
    /// Converts each line of a file, and prints a note for each unknown key. All errors name the line.
    pub fn read_all<T>(path: &Path, mut convert: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let name = path.file_name().unwrap_or_default().display();
        let (mut unknown, mut converted) = (Unknown::default(), Vec::new());
        let outcome = files::read_json_records(path, |number, text| {
            let record = record::parse(text)?;
            let (is_nested, mut position) = (record::nested_key(&record).is_some(), 0);
            record::flatten(record, &mut |entries| {
                position += 1;
                let inner = if is_nested { format!(".{position}") } else { String::new() };
                let line = Self::of(entries, format!("{name}:{number}{inner}"), &mut unknown);
                converted.push(line.and_then(&mut convert).map_err(|error| match is_nested {
                    true => error.context(format!("question {position}")),
                    false => error,
                })?);
                Ok(())
            })
        });
        let file = path.display();
        for key in &unknown.of_lines {
            note(format!("{file}: `{key}` is not read; {}", suggest(key, KEYS)));
        }
        for key in &unknown.of_answers {
            note(format!("{file}: an answer's `{key}` is not read; {}", suggest(key, ANSWER_KEYS)));
        }
        outcome.map(|_| converted)
    }

    fn of(entries: Map<String, Value>, place: String, unknown: &mut Unknown) -> Result<Self> {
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
        let (document, mut text) = (fields.trimmed("document")?, fields.text("text")?);
        if document.is_none() && text.is_none() {
            text = fields.text("context")?;
        }
        let mut line = Self {
            id: fields.trimmed("id")?.unwrap_or(place),
            question: fields.trimmed("question")?,
            document,
            text,
            format: fields.trimmed("format")?,
            blank: Vec::new(),
            answers,
            label: fields.trimmed("label")?,
            evidence: fields.texts("evidence")?,
        };
        line.blank = line.lacks().into_iter().filter(|&part| fields.blank.contains(part)).collect();
        unknown.of_lines.extend(fields.unknown(&KEYS));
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
        let lacks = self.lacks();
        if lacks.len() == PARTS.len() {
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
            lacks,
            ..Reference::default()
        }))
    }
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
