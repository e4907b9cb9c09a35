//! The structure paper's conversion: one ITG document a line, with its evidence already marked.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::collector::{Collector, Dropped};
use super::official::ANNOTATIONS_FILE;
use super::prompt::{self, MatchedAnnotation, Prompt};
use crate::Result;
use crate::data::dataset::{DataFiles, Split};
use crate::document::formats::itg::ItgFile;
use crate::document::{Document, NodeId};
use crate::support::error::require;
use crate::support::files::{filled_lines, parse_json_line, read_list};
use crate::support::limits;

#[derive(Deserialize)]
struct Meta {
    pmc_id: String,
    prompts: IndexMap<String, Prompt>,
    annotations: IndexMap<String, Vec<Annotation>>,
}

#[derive(Deserialize)]
struct Annotation {
    user_id: String,
    label_code: i64,
    evidence_text: Vec<IgnoredAny>,
}

/// An entry of a node's `is_evidence_for`: one span of one annotation.
#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Mark {
    prompt_id: String,
    user_id: String,
    evidence_ix: usize,
}

struct Article {
    document: Arc<Document>,
    prompts: Vec<(String, Prompt, Vec<MatchedAnnotation>)>,
}

pub(super) fn read(files: &DataFiles, collector: &mut Collector) -> Result<()> {
    let mut is_found = false;
    let mut prompt_ids = HashSet::new();
    for (split, path) in files.find_splits(|split| vec![format!("deep-{split}.jsonl")])? {
        is_found = true;
        let text = read_list(path, limits::JSON_LINES_BYTES)?;
        let lines = filled_lines(&text).collect_vec();
        let articles: Vec<_> = lines.par_iter().map(|(_, line)| Article::parse(line)).collect();
        for ((number, _), article) in lines.into_iter().zip(articles) {
            if let Err(cause) =
                article.and_then(|article| article.add_examples(split, &mut prompt_ids, collector))
            {
                collector.broken_articles.push(format!("{}:{number}: {cause:#}", path.display()));
            }
        }
    }
    require!(
        is_found,
        "{files}: no Evidence Inference files; expected `{ANNOTATIONS_FILE}` with the rest of the \
         official layout, or `deep-train.jsonl` and likewise for dev and test"
    );
    Ok(())
}

impl Article {
    fn parse(line: &str) -> Result<Self> {
        let mut file: Map<String, Value> = parse_json_line(line)?;
        let meta = Meta::deserialize(file.get("meta").context("the document has no `meta`")?);
        let Meta { pmc_id, prompts, annotations } =
            meta.context("not Evidence Inference's `meta`")?;
        // The same id as from the official layout.
        file.insert("prefix".to_owned(), format!("PMC{}", pmc_id.trim_start_matches("PMC")).into());
        let document = serde_json::from_value::<ItgFile>(file.into())
            .context("not an ITG document")?
            .into_document()?;

        let nodes_of = marks(&document)?.into_iter().into_group_map();
        let match_annotation = |id: &String, annotation: &Annotation| {
            let nodes = |evidence_ix| {
                let mark = Mark {
                    prompt_id: id.clone(),
                    user_id: annotation.user_id.clone(),
                    evidence_ix,
                };
                nodes_of.get(&mark).cloned().unwrap_or_default()
            };
            let label =
                prompt::label_of(annotation.label_code).with_context(|| format!("prompt {id}"))?;
            Ok(MatchedAnnotation {
                label,
                matches: (0..annotation.evidence_text.len()).map(nodes).collect(),
            })
        };
        let prompts = prompts.into_iter().map(|(id, prompt)| {
            let matched = annotations
                .get(&id)
                .into_iter()
                .flatten()
                .map(|annotation| match_annotation(&id, annotation));
            let matched = matched.collect::<Result<_>>()?;
            Ok((id, prompt, matched))
        });
        Ok(Self { prompts: prompts.collect::<Result<_>>()?, document: Arc::new(document) })
    }

    fn add_examples(
        self,
        split: Split,
        earlier_ids: &mut HashSet<String>,
        collector: &mut Collector,
    ) -> Result<()> {
        for (id, ..) in &self.prompts {
            ensure!(!earlier_ids.contains(id), "an earlier document also has prompt {id}");
        }
        collector.data.count("articles", 1);
        for (id, prompt, matched) in self.prompts {
            if prompt::has_caveat(&id) {
                collector.drop_prompt(Dropped::Caveat);
            } else if matched.is_empty() {
                collector.drop_prompt(Dropped::Unannotated);
            } else {
                collector.add_example(split, &id, &prompt, &self.document, matched);
            }
            earlier_ids.insert(id);
        }
        Ok(())
    }
}

fn marks(document: &Document) -> Result<Vec<(Mark, NodeId)>> {
    let mut marks = Vec::new();
    for &id in document.reading_order() {
        let node = document.node(id);
        if let Some(entries) = node.meta("is_evidence_for") {
            let entries = Vec::<Mark>::deserialize(entries);
            let entries =
                entries.with_context(|| format!("`is_evidence_for` of node `{}`", node.id()))?;
            marks.extend(entries.into_iter().map(|mark| (mark, id)));
        }
    }
    Ok(marks)
}
