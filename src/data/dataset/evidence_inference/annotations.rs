//! Joins the official tables of prompts and annotations.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use indexmap::IndexMap;

use super::collector::{Collector, Dropped};
use super::prompt::{self, Prompt};
use crate::Result;
use crate::support::table::{self, Cell, Row};

const PROMPT_COLUMNS: [&str; 5] = ["PromptID", "PMCID", "Outcome", "Intervention", "Comparator"];
const ANNOTATION_COLUMNS: [&str; 9] = [
    "UserID",
    "PromptID",
    "PMCID",
    "Valid Label",
    "Valid Reasoning",
    "Label",
    "Label Code",
    "Evidence Start",
    "Evidence End",
];
const INVALID_PROMPT_LABEL: &str = "invalid prompt";

pub(super) struct AnnotatedPrompt {
    pub id: String,
    pub article: u64,
    pub prompt: Prompt,
    /// The annotations by `UserID`. All rows with the same prompt and user form one annotation.
    pub annotations: IndexMap<String, Annotation>,
}

pub(super) struct Annotation {
    pub label: &'static str,
    pub spans: Vec<Span>,
}

/// The evidence of one row.
pub(super) struct Span {
    /// The row's file and line.
    pub place: String,
    /// The span in code points of the article's text file. It is empty where the offsets are -1.
    pub characters: Range<usize>,
}

type Prompts = IndexMap<String, AnnotatedPrompt>;

/// The number in `1382202` or `PMC1382202`.
pub(super) fn article_number(text: &str) -> Option<u64> {
    text.to_uppercase().trim_start_matches("PMC").parse().ok()
}

/// The prompts that have a valid annotation and no caveat, in the order of their file.
pub(super) fn read(
    prompts_file: &Path,
    annotations_file: &Path,
    collector: &mut Collector,
) -> Result<Vec<AnnotatedPrompt>> {
    let mut prompts = Prompts::new();
    for Row { place, cells } in table::read(prompts_file, PROMPT_COLUMNS)? {
        if let Err(cause) = cells.and_then(|cells| add_prompt(cells, &mut prompts)) {
            collector.broken_row(&place, cause);
        }
    }
    for Row { place, cells } in table::read(annotations_file, ANNOTATION_COLUMNS)? {
        if let Err(cause) =
            cells.and_then(|cells| add_annotation(cells, &place, &mut prompts, collector))
        {
            collector.broken_row(&place, cause);
        }
    }
    let mut usable = Vec::new();
    for prompt in prompts.into_values() {
        if prompt::has_caveat(&prompt.id) {
            collector.drop_prompt(Dropped::Caveat);
        } else if prompt.annotations.is_empty() {
            collector.drop_prompt(Dropped::Unannotated);
        } else {
            usable.push(prompt);
        }
    }
    Ok(usable)
}

/// The evidence as each row quotes it, by [`Span::place`]. Empty without the column `Annotations`.
pub(super) fn quotations(annotations_file: &Path) -> Result<HashMap<String, String>> {
    let columns = ["UserID", "PromptID", "Annotations"];
    let rows = table::read_with_optional(annotations_file, columns, &columns[2..])?;
    let quotation = |Row { place, cells }: Row<3>| {
        let [.., quotation] = cells.ok()?;
        (!quotation.text.is_empty()).then_some((place, quotation.text))
    };
    Ok(rows.into_iter().filter_map(quotation).collect())
}

fn add_prompt(
    [id, article, outcome, intervention, comparator]: [Cell; 5],
    prompts: &mut Prompts,
) -> Result<()> {
    let (id, article) = (id.without_point().filled()?, read_article(&article.without_point())?);
    ensure!(!prompts.contains_key(&id), "an earlier row also has `PromptID` {id}");
    let prompt = Prompt {
        outcome: outcome.text,
        intervention: intervention.text,
        comparator: comparator.text,
    };
    prompts
        .insert(id.clone(), AnnotatedPrompt { id, article, prompt, annotations: IndexMap::new() });
    Ok(())
}

fn add_annotation(
    cells: [Cell; 9],
    place: &str,
    prompts: &mut Prompts,
    collector: &mut Collector,
) -> Result<()> {
    let [user, id, article, valid_label, valid_reasoning, label, code, start, end] =
        cells.map(Cell::without_point);
    let (user, id) = (user.filled()?, id.filled()?);
    if prompt::has_caveat(&id) {
        return Ok(());
    }
    let is_accepted = valid_label.truth()? && valid_reasoning.truth()?;
    if !is_accepted || label.text.eq_ignore_ascii_case(INVALID_PROMPT_LABEL) {
        collector.data.count("rows_marked_invalid", 1);
        return Ok(());
    }
    // The label comes from `Label Code`, since the official file has misspellings in `Label`.
    let label = prompt::label_of(code.integer()?)?;
    let span =
        Span { place: place.to_owned(), characters: characters(start.integer()?, end.integer()?)? };
    let article = read_article(&article)?;
    let prompt = prompts.get_mut(&id).with_context(|| format!("no prompt has the id `{id}`"))?;
    ensure!(
        article == prompt.article,
        "`PMCID` is {article}, but prompt {id} is about {}",
        prompt.article
    );
    let annotation =
        prompt.annotations.entry(user).or_insert(Annotation { label, spans: Vec::new() });
    ensure!(
        annotation.label == label,
        "an earlier row of this user and prompt says `{}`",
        annotation.label
    );
    if span.characters.is_empty() {
        collector.data.count("evidence_without_offsets", 1);
    }
    annotation.spans.push(span);
    Ok(())
}

fn read_article(cell: &Cell) -> Result<u64> {
    cell.read("an article's number", article_number)
}

/// The range between two offsets. The end is exclusive, whatever the data set's README says.
fn characters(start: i64, end: i64) -> Result<Range<usize>> {
    match (usize::try_from(start), usize::try_from(end)) {
        _ if start == -1 || end == -1 => Ok(0..0),
        (Ok(start), Ok(end)) if start <= end => Ok(start..end),
        _ => bail!("the evidence cannot run from {start} to {end}; write -1 for unknown offsets"),
    }
}
