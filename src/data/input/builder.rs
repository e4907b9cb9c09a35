//! Tokenises each node once, with its structure, for all the questions about its document.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use rayon::prelude::*;

use super::query::{Query, Template, without_background};
use super::shuffling::stand_ins;
use super::splice::{Layout, TokenizedNode};
use super::words::WordWriter;
use super::{
    AnswerMarkers, Infusion, InputScope, InputSettings, Markers, ModelInput, Opening, Signal,
    Vocabulary,
};
use crate::Result;
use crate::component::Catalog;
use crate::data::dataset::{Example, Selection, documents_of};
use crate::document::{Document, NodeId};
use crate::support::error::{Blame, require};
use crate::support::limits;
use crate::support::progress::note;
use crate::support::wording::count;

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
    text: Vec<Box<dyn Signal>>,
    is_shuffled: bool,
    prompt: Option<Template>,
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
                name: choice.own_name().to_owned(),
                labels: signal.labels(settings).len(),
                signal,
            });
        }
        let text = infusion.text.iter().map(|it| signals.build(it)).collect::<Result<_>>()?;
        let prompt = settings.prompt.as_deref().map(Template::parse).transpose();
        let prompt = prompt.blame("`input.prompt`")?;
        prompt.iter().try_for_each(|prompt| prompt.check(vocabulary.frame()))?;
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
            truncates_question: vocabulary.reads_pairs(),
        };
        let (settings, is_shuffled) = (settings.clone(), infusion.control.is_some());
        Ok(Self { vocabulary, settings, tok, emb, text, is_shuffled, prompt, layout })
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    pub fn settings(&self) -> &InputSettings {
        &self.settings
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

    /// The document with neither a question nor a prompt, as pre-training reads it.
    pub fn build_bare(&self, document: &Document) -> Result<ModelInput> {
        let query = self.with_room(Query::default())?;
        Ok(self.layout.splice(&self.tokenize_document(document)?.0, &query))
    }

    /// The tokens of a document, for [`Self::build_from`] with any number of questions.
    pub fn tokenize_document(&self, document: &Document) -> Result<TokenizedDocument> {
        self.tokenize_nodes(document, document.reading_order())
    }

    /// The input that holds only the nodes of `selection`.
    pub fn build_selected(
        &self,
        document: &Document,
        selection: Selection,
        question: Option<&str>,
    ) -> Result<ModelInput> {
        let input = self.build_from(&self.tokenize_nodes(document, &selection.read)?, question)?;
        Ok(ModelInput { selection: Some(Arc::new(selection)), ..input })
    }

    pub fn build_from(
        &self,
        document: &TokenizedDocument,
        question: Option<&str>,
    ) -> Result<ModelInput> {
        Ok(self.layout.splice(&document.0, &self.query(question)?))
    }

    /// Tokenises all `examples` in parallel: each document once, or else each selection.
    pub fn prepare(self: &Arc<Self>, examples: &[Example]) -> Result<Inputs> {
        self.warn_of_missing_meta(examples);
        let key = |document: &Arc<Document>| Arc::as_ptr(document).addr();
        let tokenize = |document| Ok((key(document), Arc::new(self.tokenize_document(document)?)));
        let whole = examples.iter().filter(|it| it.selection.is_none()).map(|it| &it.document);
        let whole = whole.unique_by(|document| key(document)).collect_vec();
        let documents: HashMap<usize, Arc<TokenizedDocument>> =
            whole.into_par_iter().map(tokenize).collect::<Result<_>>()?;
        let prepare = |example: &Example| {
            let query = self.query(example.question.as_deref());
            let query = query.with_context(|| format!("example {}", example.id))?;
            let nodes = match &example.selection {
                Some(selection) => {
                    Arc::new(self.tokenize_nodes(&example.document, &selection.read)?)
                }
                None => documents[&key(&example.document)].clone(),
            };
            Ok(TokenizedExample { nodes, query, selection: example.selection.clone() })
        };
        Ok(Inputs {
            builder: self.clone(),
            examples: examples.par_iter().map(prepare).collect::<Result<_>>()?,
        })
    }

    /// A misspelt key would otherwise give every node the same label, unnoticed.
    fn warn_of_missing_meta(&self, examples: &[Example]) {
        let (tok, emb) =
            (self.tok.iter().map(|it| &it.signal), self.emb.iter().map(|it| &it.signal));
        for key in tok.chain(emb).chain(&self.text).filter_map(|it| it.meta_key()).unique() {
            let documents = documents_of(examples);
            let has_key = |document: &&Arc<Document>| {
                document.reading_order().iter().any(|&id| document.node(id).meta(key).is_some())
            };
            if !documents.is_empty() && !documents.iter().any(has_key) {
                let documents = count(documents.len(), "document");
                note(format!(
                    "warning: a signal reads `meta.{key}`, which no node of {documents} has"
                ));
            }
        }
    }

    /// Tokenises `part`, some nodes in reading order. Signals still see the whole document.
    pub(super) fn tokenize_nodes(
        &self,
        document: &Document,
        part: &[NodeId],
    ) -> Result<TokenizedDocument> {
        let settings = &self.settings;
        let mut writer = WordWriter::new(&self.text, settings, &self.vocabulary, document);
        let is_read = |id: NodeId| {
            let node = document.node(id);
            let is_name =
                settings.text_alone && id == document.root() && document.is_titled_by_name();
            // An empty node is skipped, unless a structural token tells the model about it.
            let is_empty = node.text().is_empty() && self.tok.is_empty();
            settings.type_of(node).is_some() && !is_empty && !is_name
        };
        let stand_ins = self.is_shuffled.then(|| stand_ins(document, is_read));
        let mut nodes = Vec::new();
        for id in part.iter().copied().filter(|&id| is_read(id)) {
            let (node, stand_in) = (document.node(id), stand_ins.as_ref().map(|all| all[&id]));
            let place = stand_in.unwrap_or(id);
            let label = |signal: &dyn Signal| signal.label_of(settings, document, place);
            let mut ids = Vec::from_iter(self.layout.markers.map(|markers| markers.node));
            ids.extend(self.tok.iter().map(|tok| tok.ids[label(&*tok.signal)]));
            let text_start = ids.len();
            let (words, unknown) = writer.write(place)?;
            let is_first = settings.scope == InputScope::Node || nodes.is_empty();
            let text = match is_first && words.all(Opening::Segment).is_empty() {
                true if settings.text_alone && self.prompt.is_none() => node.text().into(),
                true => self.vocabulary.after_separator(node.text()),
                false => self.vocabulary.continued(node.text()),
            };
            ids.extend(self.vocabulary.encode(&text)?);
            let rows = |emb: &TableSignal| {
                let row = label(&*emb.signal) as u32 + 1;
                [row, if emb.signal.marks_first_token_only() { 0 } else { row }]
            };
            if !ids.is_empty() {
                nodes.push(TokenizedNode {
                    node: id,
                    stand_in,
                    heading: document.section_of(id),
                    unknown: self.vocabulary.unknown_in(&text, &ids)? + unknown,
                    words,
                    ids,
                    text_start,
                    rows: self.emb.iter().map(rows).collect(),
                    is_candidate: settings.is_candidate(node),
                });
            }
        }
        Ok(TokenizedDocument(nodes))
    }

    fn query(&self, question: Option<&str>) -> Result<Query> {
        limits::QUESTION_BYTES.check(question.map_or(0, str::len))?;
        let skips = self.settings.skip_background;
        let question = question.map(|text| if skips { without_background(text) } else { text });
        self.with_room(match &self.prompt {
            Some(prompt) => prompt.fill(question, &self.vocabulary)?,
            None => Query::plain(question, &self.vocabulary)?,
        })
    }

    /// Fails unless `query` leaves room for the document.
    fn with_room(&self, query: Query) -> Result<Query> {
        let (length, max_tokens) =
            (self.layout.before(&query, usize::MAX).len() + query.after.len(), self.max_tokens());
        let subject =
            if self.prompt.is_some() { "the prompt with its question" } else { "the question" };
        // Every chunk of a section repeats the question, so little room would multiply the input.
        let (needed, left) = match self.layout.scope {
            InputScope::Section => ((max_tokens / 8).max(self.tok.len() + 2), "too little"),
            _ => (1, "none"),
        };
        require!(
            length + self.layout.framing() + needed <= max_tokens,
            "{subject} has {length} tokens, which leaves the document {left} of `encoder.max_tokens` = {max_tokens}"
        );
        Ok(query)
    }

    /// Whether the whole document would fit in one segment with `spare` more tokens, whatever the
    /// scope of `input`. The words of `text` signals count only if they make `input` too long.
    ///
    /// A model of pairs has too few positions for whole documents, so outside document scope it is
    /// enough that each node fits.
    pub fn fits_in_one_piece(&self, input: &ModelInput, spare: usize) -> bool {
        if self.vocabulary.reads_pairs() && self.layout.scope != InputScope::Document {
            let room = self.max_tokens().saturating_sub(self.layout.framing() + spare.min(1));
            let mut lengths = input
                .nodes
                .iter()
                .zip(&input.words)
                .map(|(span, words)| span.tokens.len() - words.len());
            let is_whole =
                input.cut.nodes == 0 && input.nodes.iter().map(|span| span.node).all_unique();
            return is_whole && lengths.all(|length| length <= room);
        }
        let text: usize = input.nodes.iter().map(|span| span.tokens.len()).sum();
        let text = text - input.words.iter().map(Range::len).sum::<usize>();
        let markers = self.layout.markers.map_or(0, |_| input.sections.len());
        let framing = input.segments[0].globals + self.layout.frame.suffix.len();
        input.cut.nodes == 0 && text + spare + markers + framing <= self.max_tokens()
    }
}

pub(crate) struct TokenizedDocument(Vec<TokenizedNode>);

struct TokenizedExample {
    nodes: Arc<TokenizedDocument>,
    selection: Option<Arc<Selection>>,
    query: Query,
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
        let input = self.builder.layout.splice(&example.nodes.0, &example.query);
        ModelInput { selection: example.selection.clone(), ..input }
    }

    pub fn tokens(&self, index: usize) -> usize {
        self.get(index).ids.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = ModelInput> {
        (0..self.examples.len()).map(|index| self.get(index))
    }
}
