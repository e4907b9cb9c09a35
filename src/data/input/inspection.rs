//! A model input spelled out, for people and for scripts.

use std::fmt;
use std::ops::Range;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{InputBuilder, ModelInput, segment_rows};
use crate::document::Document;
use crate::support::wording::count;

pub(crate) struct Inspection<'a> {
    pub builder: &'a InputBuilder,
    pub document: &'a Document,
    pub input: &'a ModelInput,
}

impl Inspection<'_> {
    fn tokens(&self, range: Range<usize>) -> Vec<String> {
        self.input.ids[range]
            .iter()
            .map(|&id| self.builder.vocabulary().token(id).unwrap_or_default())
            .collect()
    }

    fn signals(&self) -> impl Iterator<Item = (&str, &Vec<u32>)> {
        self.builder.tables().map(|(name, _)| name).zip(&self.input.signals)
    }

    pub fn to_json(&self) -> Value {
        let input = self.input;
        let nodes = input.nodes.iter().zip(&input.words).map(|(span, words)| {
            let node = self.document.node(span.node);
            let mut entry = json!({
                "node": node.id(), "type": node.kind(), "depth": self.document.depth(span.node),
                "start": span.tokens.start, "end": span.tokens.end, "candidate": span.is_candidate,
            });
            if !words.is_empty() {
                entry["words"] = json!(words);
            }
            entry
        });
        let sections = input.sections.iter().map(|section| {
            json!({
                "heading": self.document.node(section.heading).id(), "anchor": section.anchor,
                "start": input.nodes[section.nodes.start].tokens.start, "end": input.nodes[section.nodes.end - 1].tokens.end,
            })
        });
        let mut all = json!({
            "input_ids": input.ids,
            "tokens": self.tokens(0..input.ids.len()),
            "global_attention": input.global_attention().into_iter().map(u8::from).collect_vec(),
            "emb": self.signals().collect::<IndexMap<_, _>>(),
            "nodes": nodes.collect_vec(),
            "sections": sections.collect_vec(),
            "segments": input.segments.iter().map(|segment| segment.tokens).collect_vec(),
            "segment_spans": segment_rows(&input.segments).collect_vec(),
            "cut": input.cut,
            "unknown_characters": input.unknown.unknown_characters,
        });
        if input.question_cut > 0 {
            all["question_cut"] = input.question_cut.into();
        }
        if !input.token_types.is_empty() {
            all["token_type_ids"] = json!(input.token_types);
        }
        all
    }
}

/// A line per node: its first position, type, `emb` ids and tokens.
impl fmt::Display for Inspection<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let input = self.input;
        let (mut rows, mut end) = (Vec::new(), 0);
        for span in &input.nodes {
            let mark = if span.is_candidate { "*" } else { "" };
            rows.push((String::new(), end..span.tokens.start));
            rows.push((
                format!("{}{mark}", self.document.node(span.node).kind()),
                span.tokens.clone(),
            ));
            end = span.tokens.end;
        }
        rows.push((String::new(), end..input.ids.len()));
        for (label, range) in rows.into_iter().filter(|(_, range)| !range.is_empty()) {
            let ids =
                self.signals().map(|(name, ids)| format!("{name}={} ", ids[range.start])).join("");
            writeln!(
                formatter,
                "{:>5} {label:<14} {ids}{}",
                range.start,
                self.tokens(range.clone()).join(" ")
            )?;
        }
        write!(formatter, "{input}; * may be evidence")
    }
}

/// The input's size, and what was cut off.
impl fmt::Display for ModelInput {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let globals: usize = self.segments.iter().map(|segment| segment.globals).sum();
        write!(
            formatter,
            "{} ({globals} global) in {}; ",
            count(self.ids.len(), "token"),
            count(self.nodes.len(), "node")
        )?;
        if self.segments.len() > 1 {
            write!(formatter, "{}; ", count(self.segments.len(), "segment"))?;
        }
        if let Some(share) = self.unknown.share() {
            write!(formatter, "{share} is `<unk>`; ")?;
        }
        if self.question_cut > 0 {
            write!(
                formatter,
                "up to {} of the question cut off; ",
                count(self.question_cut, "token")
            )?;
        }
        match self.cut.tokens {
            0 if self.question_cut > 0 => write!(formatter, "nothing else cut off"),
            0 => write!(formatter, "nothing cut off"),
            tokens => write!(
                formatter,
                "{} of {} cut off",
                count(tokens, "token"),
                count(self.cut.nodes, "node")
            ),
        }
    }
}
