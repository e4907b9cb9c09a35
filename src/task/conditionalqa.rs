use std::collections::HashMap;
use std::path::Path;

use anyhow::Context;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::metrics::conditionalqa::{self as metric, NAMES, OFFICIAL_NAMES, Scores};
use super::metrics::text::Words;
use super::token_spaces::clean_up_spaces;
use super::{Breakdown, Group, Metrics, Outputs, Record, ScoreRequest, Task};
use crate::Result;
use crate::data::dataset::conditionalqa::{self as dataset, element_of, split_element};
use crate::data::dataset::{Answer, Example, Reference};
use crate::document::Document;
use crate::support::error::{Blame, require};
use crate::support::files;
use crate::task::prediction::{OutputKind, Prediction, Target, Targets};

/// Give every answer to a question about a policy, each with the conditions that are left to meet,
/// and select the elements that support the answers.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct ConditionalQa {}

const EVIDENCE_F1: &str = "evidence_f1";

type AnswersById = HashMap<String, Vec<Answer>>;

impl Task for ConditionalQa {
    fn outputs(&self) -> Outputs {
        [("answer".to_owned(), OutputKind::Answers), ("evidence".to_owned(), OutputKind::Nodes)]
            .into()
    }

    fn needs(&self) -> &[&str] {
        &["answers"]
    }

    fn needs_question(&self) -> bool {
        true
    }

    fn targets(&self, reference: &Reference) -> Result<Targets> {
        let mut answers = reference.answers.clone();
        for condition in answers.iter_mut().flat_map(|answer| &mut answer.conditions) {
            *condition = split_element(condition)
                .map_or(condition.as_str(), |(_, text)| text)
                .trim()
                .to_owned();
        }
        let answer = reference.has("answers").then_some(("answer", Target::Answers(answers)));
        let evidence = reference
            .has("evidence")
            .then(|| ("evidence", Target::Nodes(reference.evidence.clone())));
        Ok(answer.into_iter().chain(evidence).map(|(name, it)| (name.to_owned(), it)).collect())
    }

    fn record(&self, example: &Example, prediction: &Prediction) -> Record {
        Record::quoting(
            example,
            &clean_up_spaces(prediction),
            &self.outputs(),
            element_of,
            Words::squad,
        )
    }

    fn score(&self, examples: &[Example], records: &[Record]) -> Result<Metrics> {
        let questions = answered(examples, records);
        let official = metric::mean(questions.iter().map(|question| question.scores));
        let mut metrics = official.map(to_metrics).unwrap_or_default();
        let evidence = evidence_scores(examples, records);
        if !evidence.is_empty() {
            let mean = evidence.iter().sum::<f64>() / evidence.len() as f64;
            metrics.insert(EVIDENCE_F1.to_owned(), mean);
        }
        Ok(metrics)
    }

    fn breakdown(&self, examples: &[Example], records: &[Record]) -> Result<Breakdown> {
        let questions = answered(examples, records);
        let group = |members: Vec<&ScoredQuestion>, mean| {
            let metrics = to_metrics(metric::mean(members.iter().map(|question| question.scores))?);
            Some(Group { examples: members.len(), mean, metrics })
        };
        let mut groups = Breakdown::new();
        for (name, members) in by_answer_type(&questions) {
            groups.extend(group(members, None).map(|group| (name.to_owned(), group)));
        }
        // As in Tables 5 to 7 of the SDHG paper: all questions are split at the median size of
        // their documents, and each half is scored on its conditional questions.
        for (measure, size_of) in SIZES {
            let sized = questions.iter().map(|question| (size_of(question.document), question));
            let sized = sized.sorted_by_key(|&(size, _)| size).collect_vec();
            let median = sized.get(sized.len().saturating_sub(1) / 2).map_or(0, |&(size, _)| size);
            let (low, high) = sized.split_at(sized.partition_point(|&(size, _)| size <= median));
            for (name, half) in [("low", low), ("high", high)] {
                let mean =
                    half.iter().map(|&(size, _)| size as f64).sum::<f64>() / half.len() as f64;
                let members = half
                    .iter()
                    .map(|&(_, question)| question)
                    .filter(|question| question.is_in("conditional"));
                groups.extend(
                    group(members.collect(), Some(mean))
                        .map(|group| (format!("{measure}-{name}"), group)),
                );
            }
        }
        Ok(groups)
    }

    fn submission(&self, records: &[Record]) -> Option<Value> {
        let entry = |record: &Record| {
            let answers =
                record.answers.iter().flatten().map(|answer| (&answer.text, &answer.conditions));
            json!({ "id": record.id, "answers": answers.collect_vec() })
        };
        has_answers(records).then(|| records.iter().map(entry).collect())
    }

    fn protocol(&self) -> String {
        "official ConditionalQA metric".to_owned()
    }

    fn merit(&self, metrics: &Metrics) -> f64 {
        metrics.get("conditional_f1").or(metrics.get(EVIDENCE_F1)).copied().unwrap_or_default()
    }

    fn score_file(&self, request: &ScoreRequest) -> Result<Value> {
        require!(!request.text_evidence_only, "`--text-evidence-only` is for QASPER");
        let predicted = request.by_id(read_predictions(request.predictions)?)?;
        let examples = if files::has_ending(request.gold, &[".json"]) {
            dataset::read_questions(request.gold)?
        } else {
            request.gold_split(&dataset::ConditionalQa {}, &predicted)?
        };
        let examples = request.scored(examples, &predicted);
        let questions = scored(&examples, &predicted);
        require!(
            !questions.is_empty(),
            "{} has no answers to score against",
            request.gold.display()
        );
        let mut result = Map::new();
        for (name, members) in
            [("total", questions.iter().collect())].into_iter().chain(by_answer_type(&questions))
        {
            if let Some(scores) = metric::mean(members.iter().map(|question| question.scores)) {
                let scores =
                    OFFICIAL_NAMES.into_iter().zip(scores).sorted_by_key(|&(name, _)| name);
                result.insert(name.to_owned(), scores.collect());
            }
        }
        let missing =
            examples.iter().filter(|example| !predicted.contains_key(&example.id)).count();
        result.insert("missing_predictions".to_owned(), missing.into());
        Ok(result.into())
    }
}

type Size = fn(&Document) -> usize;

const SIZES: [(&str, Size); 3] = [
    ("words", |document| {
        document.reading_order()[1..]
            .iter()
            .map(|&id| document.node(id).text().split_whitespace().count())
            .sum()
    }),
    ("sections", |document| {
        document.reading_order()[1..].iter().map(|&id| document.section_of(id)).unique().count()
    }),
    ("sentences", |document| document.reading_order().len() - 1),
];

struct ScoredQuestion<'a> {
    document: &'a Document,
    gold: &'a [Answer],
    scores: Scores,
}

impl ScoredQuestion<'_> {
    fn is_in(&self, group: &str) -> bool {
        metric::groups(self.gold).contains(&(group, true))
    }
}

/// The questions that have gold answers. One without a prediction scores 0.
fn scored<'a>(examples: &'a [Example], predicted: &AnswersById) -> Vec<ScoredQuestion<'a>> {
    let question = |example: &'a Example| {
        let gold = &example.references_with("answers").next()?.answers;
        let scores =
            predicted.get(&example.id).map_or([0.0; 4], |answers| metric::score(answers, gold));
        Some(ScoredQuestion { document: &example.document, gold, scores })
    };
    examples.iter().filter_map(question).collect()
}

fn has_answers(records: &[Record]) -> bool {
    records.iter().any(|record| record.answers.is_some())
}

/// [`scored`] for a run's records. A model that only selects evidence has no questions to score.
fn answered<'a>(examples: &'a [Example], records: &[Record]) -> Vec<ScoredQuestion<'a>> {
    scored(if has_answers(records) { examples } else { &[] }, &answers_by_id(records))
}

/// The evidence F1 of each question that has both gold and predicted evidence. The data set quotes
/// its evidence, so nodes are compared by their text.
fn evidence_scores(examples: &[Example], records: &[Record]) -> Vec<f64> {
    let selected: HashMap<_, _> = records.iter().map(|it| (&it.id, &it.evidence)).collect();
    let score = |example: &Example| {
        let predicted = selected.get(&example.id)?.as_ref()?.iter().map(|node| node.text.as_str());
        let gold = example.references_with("evidence").next()?.evidence.iter();
        let gold = gold.map(|&node| example.document.node(node).text());
        Some(metric::evidence_f1(&predicted.collect(), &gold.collect()))
    };
    examples.iter().filter_map(score).collect()
}

fn by_answer_type<'a>(
    questions: &'a [ScoredQuestion<'a>],
) -> [(&'static str, Vec<&'a ScoredQuestion<'a>>); 3] {
    metric::groups(&[])
        .map(|(name, _)| (name, questions.iter().filter(|question| question.is_in(name)).collect()))
}

fn to_metrics(scores: Scores) -> Metrics {
    NAMES.map(String::from).into_iter().zip(scores).collect()
}

fn answers_by_id(records: &[Record]) -> AnswersById {
    records
        .iter()
        .map(|record| (record.id.clone(), record.answers.clone().unwrap_or_default()))
        .collect()
}

/// The official JSON list, or a run's JSON lines. An answer is `[text, conditions]` or an object.
fn read_predictions(path: &Path) -> Result<Vec<(String, Vec<Answer>)>> {
    #[derive(Deserialize)]
    struct Entry {
        id: String,
        answers: Vec<Answer>,
    }

    let text = files::read_text(path)?;
    if !text.trim_start().starts_with('[') {
        return files::read_json_lines(path, |entry: Entry| Ok((entry.id, entry.answers)));
    }
    let entries = serde_json::from_str::<Vec<Entry>>(&text)
        .context("expected a list of `{\"id\", \"answers\": [[text, [condition, …]], …]}`");
    Ok(entries.blame(path.display())?.into_iter().map(|entry| (entry.id, entry.answers)).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::task::prediction::Output;

    #[test]
    fn evidence_is_scored_per_question_and_changes_no_official_metric() {
        let document = Arc::new(Document::of_paragraphs("d", &["A", "B", "A", "C"]).unwrap());
        let node = |&place: &usize| document.reading_order()[place];
        // The gold and the selected nodes. `A` counts once, so the F1 scores are 1/2, 1 and 0.
        let cases: [(&[usize], &[usize]); 3] = [(&[1, 2, 3], &[3, 4]), (&[], &[]), (&[], &[2])];
        let (task, yes) = (ConditionalQa {}, vec![Answer::new("yes")]);
        let score = |heads: &[&str]| {
            let case = |(id, (gold, selected)): (usize, &(&[usize], &[usize]))| {
                let evidence = gold.iter().map(node).collect();
                let mut gold = Reference::default();
                (gold.answers, gold.evidence) = (yes.clone(), evidence);
                let example = Example::new(id.to_string(), document.clone(), None, vec![gold]);
                let nodes = Output::Nodes(selected.iter().map(|it| (node(it), 1.0)).collect());
                let outputs = [("answer", Output::Answers(yes.clone())), ("evidence", nodes)];
                let outputs = outputs.into_iter().filter(|(name, _)| heads.contains(name));
                let prediction = outputs.map(|(name, it)| (name.to_owned(), it)).collect();
                (task.record(&example, &prediction), example)
            };
            let (records, examples): (Vec<_>, Vec<_>) = cases.iter().enumerate().map(case).unzip();
            assert_eq!(task.submission(&records).is_some(), heads.contains(&"answer"));
            task.score(&examples, &records).unwrap()
        };
        let evidence = score(&["evidence"]);
        assert_eq!(json!(evidence), json!({ "evidence_f1": 0.5 }));
        assert_eq!(task.merit(&evidence), 0.5);
        let mut both = score(&["answer", "evidence"]);
        assert_eq!((task.merit(&both), both.shift_remove(EVIDENCE_F1)), (1.0, Some(0.5)));
        assert_eq!(both, score(&["answer"]));
        assert_eq!(both, to_metrics([1.0; 4]));
    }
}
