//! A prediction as text for a terminal.

use itertools::Itertools;

use crate::document::Document;
use crate::support::terminal;
use crate::support::wording::{count, excerpt};
use crate::task::Record;

pub(crate) fn describe(record: &Record, document: &Document) -> String {
    let mut rows = vec![("document", record.document.clone())];
    rows.extend(record.question.clone().map(|question| ("question", question)));
    if record.answers.as_ref().is_some_and(Vec::is_empty) {
        rows.push(("answer", "(none in this document)".to_owned()));
    }
    for answer in record.answers.iter().flatten() {
        rows.push(("answer", answer.text.clone()));
        rows.extend(answer.conditions.iter().map(|condition| ("  if", condition.clone())));
    }
    rows.extend(record.summary.clone().map(|summary| ("summary", summary)));
    rows.extend(record.value.and(record.in_words()).map(|value| ("value", value)));
    rows.extend(record.labels.as_ref().and(record.in_words()).map(|labels| ("labels", labels)));
    if let Some(labels) = &record.node_labels {
        let by_id = document.nodes_by_id();
        let width = labels.values().map(|label| label.chars().count()).max().unwrap_or(0);
        for (id, label) in labels {
            let text = by_id.get(id.as_str()).map(|&node| excerpt(document.node(node).text()));
            let probability = record.node_probabilities.get(id).unwrap_or(&1.0);
            rows.push((
                "node",
                format!("{label:width$} {probability:.2}  {}", text.unwrap_or_default()),
            ));
        }
    }
    if record.answer_cut {
        rows.push(("", "(cut at the generator's `max_tokens`)".to_owned()));
    }
    if let Some(probabilities) = &record.probabilities {
        let ranked = probabilities.iter().sorted_by(|one, other| other.1.total_cmp(one.1));
        let name = if record.labels.is_some() { "" } else { "label" };
        rows.push((name, ranked.map(|(label, p)| format!("{label} {p:.2}")).join(", ")));
    }
    if record.evidence.as_ref().is_some_and(Vec::is_empty) {
        rows.push(("evidence", "(none selected; `--top 3` lists the likeliest)".to_owned()));
    }
    for evidence in record.evidence.iter().flatten() {
        let mark = if evidence.below_threshold { " (below the threshold)" } else { "" };
        let page = evidence.page.map_or(String::new(), |page| format!(" (page {page})"));
        let path = evidence.heading_path.join(" > ") + &page;
        rows.push(("evidence", format!("{:.2}{mark}  {path}", evidence.score)));
        rows.push(("", evidence.text.clone()));
    }
    for influence in &record.explanation {
        rows.push(("without", format!("\"{}\"", excerpt(&influence.text))));
        rows.push((
            "",
            format!("moves by {:.2}: {}", influence.shift, excerpt(&influence.without)),
        ));
    }
    rows.extend(record.other_outputs());
    rows.extend(describe_unread(record, document).map(|text| ("not read", text)));
    rows.iter().map(|(name, text)| format!("{name:<9} {}", plain(text))).join("\n")
}

/// The answer of a library, and then where each passage stands.
pub(crate) fn describe_answer(record: &Record) -> String {
    let answer = match (&record.answers, record.in_words()) {
        (Some(answers), _) if answers.is_empty() => {
            "The documents do not say. These passages come closest:".to_owned()
        }
        (None, _)
            if record.label.is_none()
                && record.summary.is_none()
                && record.labels.is_none()
                && record.value.is_none() =>
        {
            "These passages match best:".to_owned()
        }
        (_, words) => {
            plain(&words.unwrap_or_default()) + if record.answer_cut { " …" } else { "" }
        }
    };
    let conditions = record.answers.iter().flatten().flat_map(|answer| &answer.conditions);
    let conditions = conditions.map(|text| format!("  if {}", plain(text)));
    let passages =
        (1..).zip(record.evidence.iter().flatten()).map(|(number, evidence): (usize, _)| {
            let page = evidence.page.map(|page| format!("page {page}"));
            let path = Some(evidence.heading_path.join(" > ")).filter(|path| !path.is_empty());
            let place = itertools::chain!(evidence.document.clone(), path, page).join(", ");
            format!("\n[{number}] {}\n    {}", plain(&place), plain(&evidence.text))
        });
    itertools::chain!([answer], conditions, passages).join("\n")
}

/// On one line, and without escape sequences.
fn plain(text: &str) -> String {
    let text = terminal::printable(text);
    text.split(['\n', '\t']).filter(|part| !part.is_empty()).join(" ").trim_end().to_owned()
}

/// Says how many nodes the model did not read in full, and why.
pub(crate) fn describe_unread(record: &Record, document: &Document) -> Option<String> {
    let first = record.unread.first()?;
    let mut nodes = document.reading_order().iter().map(|&id| document.node(id));
    let start = excerpt(nodes.find(|node| node.id() == first)?.text());
    let cause = match record.cut.tokens {
        0 => "of types that the model does not know".to_owned(),
        tokens => format!("with {} past the model's limit", count(tokens, "token")),
    };
    Some(format!("{}, {cause}; the first is \"{start}\"", count(record.unread_count, "node")))
}
