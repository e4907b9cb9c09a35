//! Tokenises each node once, and splices questions, structure and text into model inputs.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use rayon::prelude::*;

use super::{Infusion, InputSettings, ModelInput, NodeSpan, Scope, Segment, Signal, Vocabulary};
use crate::Result;
use crate::component::Catalog;
use crate::dataset::{Example, documents_of};
use crate::document::{Document, NodeId};
use crate::support::error::require;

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
    max_tokens: usize,
}

struct TokenizedNode {
    node: NodeId,
    /// Structural tokens, then text. Never empty.
    ids: Vec<u32>,
    /// The row of each `emb` table.
    rows: Vec<u32>,
    is_candidate: bool,
}

impl InputBuilder {
    /// Adds the structural tokens of `infusion` to `vocabulary`.
    pub fn new(
        mut vocabulary: Vocabulary,
        settings: &InputSettings,
        infusion: &Infusion,
        signals: &Catalog<dyn Signal>,
        max_tokens: usize,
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
        Ok(Self { vocabulary, settings: settings.clone(), tok, emb, max_tokens })
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    pub fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// The name and row count of each `emb` table. Row 0 is for tokens without a label.
    pub fn tables(&self) -> impl Iterator<Item = (&str, usize)> {
        self.emb.iter().map(|table| (table.name.as_str(), table.labels + 1))
    }

    pub fn structural_tokens(&self) -> usize {
        self.tok.iter().map(|pathway| pathway.ids.len()).sum()
    }

    /// The input for one document and question.
    pub fn build(&self, document: &Document, question: Option<&str>) -> Result<ModelInput> {
        Ok(self.splice(&self.tokenize(document)?, self.tokenize_question(question)?.as_deref()))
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
            if settings.type_of(node).is_none() {
                continue;
            }
            let mut ids: Vec<_> = self
                .tok
                .iter()
                .map(|tok| tok.ids[tok.signal.label_of(settings, document, id)])
                .collect();
            ids.extend(self.vocabulary.encode_continuation(node.text())?);
            if !ids.is_empty() {
                let rows = self
                    .emb
                    .iter()
                    .map(|emb| emb.signal.label_of(settings, document, id) as u32 + 1)
                    .collect();
                nodes.push(TokenizedNode {
                    node: id,
                    ids,
                    rows,
                    is_candidate: settings.is_candidate(node),
                });
            }
        }
        Ok(nodes)
    }

    fn tokenize_question(&self, question: Option<&str>) -> Result<Option<Vec<u32>>> {
        let Some(question) = question else { return Ok(None) };
        let ids = self.vocabulary.encode(question.trim())?;
        let framing = 2 + usize::from(self.vocabulary.special().start.is_some());
        require!(
            ids.len() + framing < self.max_tokens,
            "the question has {} tokens, which leaves the document none of `encoder.max_tokens` = {}",
            ids.len(),
            self.max_tokens
        );
        Ok(Some(ids))
    }

    /// Whether the whole document would fit in one segment, whatever the scope of `input`.
    pub fn fits_in_one_piece(&self, input: &ModelInput) -> bool {
        let text: usize = input.nodes.iter().map(|span| span.tokens.len()).sum();
        text + input.cut.tokens + input.segments[0].globals < self.max_tokens
    }

    fn splice(&self, nodes: &[TokenizedNode], question: Option<&[u32]>) -> ModelInput {
        let mut input =
            ModelInput { signals: vec![Vec::new(); self.emb.len()], ..ModelInput::default() };
        if self.settings.scope == Scope::Document || nodes.is_empty() {
            self.push_segment(&mut input, nodes, question);
        } else {
            nodes.chunks(1).for_each(|node| self.push_segment(&mut input, node, question));
        }
        input
    }

    /// Appends `<s> question </s> node node … </s>`, cut on the right before the last `</s>`.
    fn push_segment(
        &self,
        input: &mut ModelInput,
        nodes: &[TokenizedNode],
        question: Option<&[u32]>,
    ) {
        let (special, ids) = (self.vocabulary.special(), &mut input.ids);
        let start = ids.len();
        ids.extend(special.start);
        if let Some(question) = question {
            input.question.get_or_insert(ids.len()..ids.len() + question.len());
            ids.extend(question);
            ids.push(special.end);
        }
        let globals = ids.len() - start;
        input.signals.iter_mut().for_each(|rows| rows.resize(ids.len(), 0));

        for node in nodes {
            let kept = node.ids.len().min(start + self.max_tokens - 1 - ids.len());
            input.cut.tokens += node.ids.len() - kept;
            input.cut.nodes += usize::from(kept < node.ids.len());
            if kept == 0 {
                continue;
            }
            let tokens = ids.len()..ids.len() + kept;
            ids.extend(&node.ids[..kept]);
            for ((rows, &row), table) in input.signals.iter_mut().zip(&node.rows).zip(&self.emb) {
                rows.push(row);
                rows.resize(
                    tokens.end,
                    if table.signal.marks_first_token_only() { 0 } else { row },
                );
            }
            input.nodes.push(NodeSpan { node: node.node, tokens, is_candidate: node.is_candidate });
        }
        ids.push(special.end);
        input.signals.iter_mut().for_each(|rows| rows.push(0));
        input.segments.push(Segment { tokens: ids.len() - start, globals });
    }
}

struct TokenizedExample {
    nodes: Arc<[TokenizedNode]>,
    question: Option<Vec<u32>>,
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
        self.builder.splice(&example.nodes, example.question.as_deref())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = ModelInput> {
        (0..self.examples.len()).map(|index| self.get(index))
    }
}
