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
        let path = evidence.heading_path.join(" > ");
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
    let plain = |text: &str| {
        terminal::printable(text).split(['\n', '\t']).filter(|part| !part.is_empty()).join(" ")
    };
    rows.iter().map(|(name, text)| format!("{name:<9} {}", plain(text).trim_end())).join("\n")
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
