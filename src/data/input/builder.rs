//! Tokenises each node once, with its structure, for all the questions about its document.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use rayon::prelude::*;

use super::splice::{Layout, TokenizedNode};
use super::{
    AnswerMarkers, Infusion, InputScope, InputSettings, Markers, ModelInput, Signal, UnknownText,
    Vocabulary,
};
use crate::Result;
use crate::component::Catalog;
use crate::data::dataset::{Example, documents_of};
use crate::document::Document;
use crate::support::error::require;
use crate::support::limits;

/// A signal on the `tok` pathway, with the token id of each label.
struct TokenSignal {
    signal: Box<dyn Signal>,
    ids: Vec<u32>,
}

/// A signal on the `emb` pathway.
struct TableSignal {
    name: String,
    signal: Box<dyn Signal>,
    labels: usize,
}

pub(crate) struct InputBuilder {
    vocabulary: Vocabulary,
    settings: InputSettings,
    tok: Vec<TokenSignal>,
    emb: Vec<TableSignal>,
    layout: Layout,
}

impl InputBuilder {
    /// Adds the structural tokens of `infusion` to `vocabulary`, and then any markers.
    pub fn new(
        mut vocabulary: Vocabulary,
        settings: &InputSettings,
        infusion: &Infusion,
        signals: &Catalog<dyn Signal>,
        max_tokens: usize,
        has_answer_markers: bool,
    ) -> Result<Self> {
        let (mut tok, mut emb) = (Vec::new(), Vec::new());
        for choice in &infusion.tok {
            let signal = signals.build(choice)?;
            let order = signal.token_order(settings);
            let id_of: HashMap<_, _> =
                order.iter().map(|label| (label, vocabulary.add(format!("<{label}>")))).collect();
            let ids: Option<_> =
                signal.labels(settings).iter().map(|label| id_of.get(label).copied()).collect();
            let ids = ids
                .with_context(|| format!("signal `{}` has a label without a token", choice.name))?;
            tok.push(TokenSignal { signal, ids });
        }
        for choice in &infusion.emb {
            let signal = signals.build(choice)?;
            emb.push(TableSignal {
                name: choice.name.clone(),
                labels: signal.labels(settings).len(),
                signal,
            });
        }
        let markers = settings.markers.then(|| Markers::add_to(&mut vocabulary));
        if has_answer_markers {
            AnswerMarkers::add_to(&mut vocabulary);
        }
        let layout = Layout {
            scope: settings.scope,
            frame: vocabulary.frame().clone(),
            markers,
            max_tokens,
            tables: emb.len(),
        };
        Ok(Self { vocabulary, settings: settings.clone(), tok, emb, layout })
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    pub fn max_tokens(&self) -> usize {
        self.layout.max_tokens
    }

    /// The name and row count of each `emb` table. Row 0 is for tokens without a label.
    pub fn tables(&self) -> impl Iterator<Item = (&str, usize)> {
        self.emb.iter().map(|table| (table.name.as_str(), table.labels + 1))
    }

    /// The name of each `emb` table, and the labels of its rows after row 0.
    pub fn table_labels(&self) -> impl Iterator<Item = (&str, Vec<String>)> {
        self.emb.iter().map(|table| (table.name.as_str(), table.signal.labels(&self.settings)))
    }

    pub fn structural_tokens(&self) -> usize {
        self.tok.iter().map(|pathway| pathway.ids.len()).sum()
    }

    /// Tokenises `document`. For several questions, [`Self::build_from`] does that only once.
    pub fn build(&self, document: &Document, question: Option<&str>) -> Result<ModelInput> {
        self.build_from(&self.tokenize_document(document)?, question)
    }

    /// The tokens of a document, for [`Self::build_from`] with any number of questions.
    pub fn tokenize_document(&self, document: &Document) -> Result<TokenizedDocument> {
        self.tokenize(document).map(TokenizedDocument)
    }

    pub fn build_from(
        &self,
        document: &TokenizedDocument,
        question: Option<&str>,
    ) -> Result<ModelInput> {
        Ok(self.splice(&document.0, self.tokenize_question(question)?.as_ref()))
    }

    fn splice(&self, nodes: &[TokenizedNode], question: Option<&TokenizedQuestion>) -> ModelInput {
        let input = self.layout.splice(nodes, question.map(|question| &question.ids[..]));
        let unknown = question.map_or(input.unknown, |question| question.unknown + input.unknown);
        ModelInput { unknown, ..input }
    }

    /// Tokenises all `examples` in parallel, each document once.
    pub fn prepare(self: &Arc<Self>, examples: &[Example]) -> Result<Inputs> {
        let key = |document: &Arc<Document>| Arc::as_ptr(document).addr();
        let tokenize = |document| Ok((key(document), Arc::from(self.tokenize(document)?)));
        let documents: HashMap<usize, Arc<[TokenizedNode]>> =
            documents_of(examples).into_par_iter().map(tokenize).collect::<Result<_>>()?;
        let prepare = |example: &Example| {
            let question = self.tokenize_question(example.question.as_deref());
            let question = question.with_context(|| format!("example {}", example.id))?;
            Ok(TokenizedExample { nodes: documents[&key(&example.document)].clone(), question })
        };
        Ok(Inputs {
            builder: self.clone(),
            examples: examples.par_iter().map(prepare).collect::<Result<_>>()?,
        })
    }

    fn tokenize(&self, document: &Document) -> Result<Vec<TokenizedNode>> {
        let settings = &self.settings;
        let mut nodes = Vec::new();
        for &id in document.reading_order() {
            let node = document.node(id);
            // An empty node is skipped, unless a structural token tells the model about it.
            if settings.type_of(node).is_none() || (node.text().is_empty() && self.tok.is_empty()) {
                continue;
            }
            let label = |signal: &dyn Signal| signal.label_of(settings, document, id);
            let mut ids = Vec::from_iter(self.layout.markers.map(|markers| markers.node));
            ids.extend(self.tok.iter().map(|tok| tok.ids[label(&*tok.signal)]));
            let text_start = ids.len();
            let text = self.vocabulary.continued(node.text());
            ids.extend(self.vocabulary.encode(&text)?);
            let rows = |emb: &TableSignal| {
                let row = label(&*emb.signal) as u32 + 1;
                [row, if emb.signal.marks_first_token_only() { 0 } else { row }]
            };
            if !ids.is_empty() {
                nodes.push(TokenizedNode {
                    node: id,
                    heading: document.section_of(id),
                    unknown: self.vocabulary.unknown_in(&text, &ids)?,
                    ids,
                    text_start,
                    rows: self.emb.iter().map(rows).collect(),
                    is_candidate: settings.is_candidate(node),
                });
            }
        }
        Ok(nodes)
    }

    fn tokenize_question(&self, question: Option<&str>) -> Result<Option<TokenizedQuestion>> {
        limits::QUESTION_BYTES.check(question.map_or(0, str::len))?;
        let ids = question.map(|question| self.vocabulary.encode(question.trim())).transpose()?;
        let (length, max_tokens) = (ids.as_ref().map_or(0, Vec::len), self.max_tokens());
        // Every chunk of a section repeats the question, so little room would multiply the input.
        let (needed, left) = match self.layout.scope {
            InputScope::Section => ((max_tokens / 8).max(self.tok.len() + 2), "too little"),
            _ => (1, "none"),
        };
        require!(
            length + self.layout.framing() + needed <= max_tokens,
            "the question has {length} tokens, which leaves the document {left} of `encoder.max_tokens` = {max_tokens}"
        );
        let tokenized = |(text, ids): (&str, Vec<u32>)| {
            Ok(TokenizedQuestion { unknown: self.vocabulary.unknown_in(text.trim(), &ids)?, ids })
        };
        question.zip(ids).map(tokenized).transpose()
    }

    /// Whether the whole document would fit in one segment with `spare` more tokens, whatever the
    /// scope of `input`.
    pub fn fits_in_one_piece(&self, input: &ModelInput, spare: usize) -> bool {
        let text: usize = input.nodes.iter().map(|span| span.tokens.len()).sum();
        let markers = self.layout.markers.map_or(0, |_| input.sections.len());
        let framing = input.segments[0].globals + self.layout.frame.suffix.len();
        text + spare + markers + input.cut.tokens + framing <= self.max_tokens()
    }
}

pub(crate) struct TokenizedDocument(Vec<TokenizedNode>);

struct TokenizedQuestion {
    ids: Vec<u32>,
    unknown: UnknownText,
}

struct TokenizedExample {
    nodes: Arc<[TokenizedNode]>,
    question: Option<TokenizedQuestion>,
}

/// The inputs of many examples. Each is spliced when asked for, so that the questions about a
/// document share one copy of its tokens.
pub(crate) struct Inputs {
    builder: Arc<InputBuilder>,
    examples: Vec<TokenizedExample>,
}

impl Inputs {
    pub fn get(&self, index: usize) -> ModelInput {
        let example = &self.examples[index];
        self.builder.splice(&example.nodes, example.question.as_ref())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = ModelInput> {
        (0..self.examples.len()).map(|index| self.get(index))
    }
}
