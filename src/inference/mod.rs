//! Using a trained model: on new documents, and on other data.

mod documents;
mod evaluation;
mod held_out;
mod page;
mod questions;
mod text;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use serde::Deserialize;

pub(crate) use evaluation::Evaluation;
pub(crate) use page::Page;
pub(crate) use questions::Questions;
pub(crate) use text::{text, unread};

use crate::component::Choice;
use crate::data::dataset::Example;
use crate::data::input::TokenizedDocument;
use crate::document::{Document, NodeId};
use crate::model::{Purpose, SavedModel};
use crate::recipe::TaskSettings;
use crate::support::error::{Blame, require};
use crate::task::{Record, Task};
use crate::{DeviceChoice, Model, Registry, Result};

/// A line of JSON lists this many unread nodes, since a long document can have thousands.
const UNREAD_LISTED: usize = 10;

/// A trained model with its task, which turns documents and questions into [`Record`]s.
///
/// ```no_run
/// use docstruct::{DeviceChoice, Predictor, Registry};
///
/// let registry = Registry::builtin();
/// let predictor = Predictor::open("model".as_ref(), DeviceChoice::Auto, &registry)?;
/// let manual = registry.formats.read("kettle.md".as_ref())?.into();
/// let record = predictor.predict(&manual, Some("How long is the warranty?"))?;
/// println!("{:?}, because of {:?}", record.answers, record.evidence);
/// # anyhow::Ok(())
/// ```
pub struct Predictor {
    model: Model,
    task: Box<dyn Task>,
    /// By the document's address, which the `Weak` keeps from being given to another.
    prepared: RefCell<HashMap<usize, (Weak<Document>, Rc<PreparedDocument>)>>,
}

/// What all questions about a document share.
struct PreparedDocument {
    tokens: TokenizedDocument,
    /// The nodes with text whose types the model does not read.
    unread: Vec<NodeId>,
}

impl Predictor {
    /// Opens the `model/` folder of a run. Nodes of types that the model does not know, such as
    /// figures, are read as paragraphs.
    pub fn open(folder: &Path, device: DeviceChoice, registry: &Registry) -> Result<Self> {
        let mut saved = SavedModel::read(folder, registry)?;
        saved.spec.input.read_every_type();
        Self::of(saved, device, registry)
    }

    fn of(saved: SavedModel, device: DeviceChoice, registry: &Registry) -> Result<Self> {
        let task = registry.tasks.build(&task_of(&saved)?)?;
        Ok(Self {
            model: saved.blueprint(registry)?.build(Purpose::Saved, device.resolve()?, registry)?,
            task,
            prepared: RefCell::default(),
        })
    }

    /// Lists the best `count` nodes as evidence, however low or high their scores.
    pub fn with_top_evidence(mut self, count: usize) -> Self {
        self.model.top_evidence = Some(count);
        self
    }

    /// What the model says. [`Record::cut`] and [`Record::unread`] tell what did not fit. A document
    /// is tokenised once, however many questions it is asked.
    pub fn predict(&self, document: &Arc<Document>, question: Option<&str>) -> Result<Record> {
        let (id, question) = (document.id().to_owned(), question.map(String::from));
        let (record, unread) =
            self.answer(&Example::new(id, document.clone(), question, Vec::new()))?;
        Ok(Record { unread: ids(document, &unread), ..record })
    }

    /// The record, which lists only the first unread nodes, and all of those nodes.
    pub(crate) fn answer(&self, example: &Example) -> Result<(Record, Vec<NodeId>)> {
        let (document, question) = (&example.document, example.question.as_deref());
        require!(
            !self.task.needs_question() || question.is_some_and(|text| !text.trim().is_empty()),
            "this model was trained on questions, so it needs one"
        );
        let prepared = self.prepare(document)?;
        let input = self.model.input_builder().build_from(&prepared.tokens, question)?;
        let (prediction, answer_cut) = self.model.predict_with_cut(document, &input)?;
        let record = self.task.record(example, &prediction);
        let unread = [&prepared.unread[..], &input.cut_nodes[..]].concat();
        let record = Record {
            question: example.question.clone(),
            cut: input.cut,
            answer_cut,
            unknown: input.unknown,
            unread: ids(document, &unread[..unread.len().min(UNREAD_LISTED)]),
            unread_count: unread.len(),
            ..record.with_threshold(self.model.evidence_threshold())
        };
        Ok((record, unread))
    }

    fn prepare(&self, document: &Arc<Document>) -> Result<Rc<PreparedDocument>> {
        let (mut known, address) = (self.prepared.borrow_mut(), Arc::as_ptr(document).addr());
        if let Some((_, prepared)) = known.get(&address) {
            return Ok(prepared.clone());
        }
        // Only now and then, so that many documents that stay alive cost linear time.
        if known.len().is_power_of_two() {
            known.retain(|_, (document, _)| document.strong_count() > 0);
        }
        let is_unknown = |&id: &NodeId| {
            let node = document.node(id);
            !node.text().is_empty() && self.model.spec().input.type_of(node).is_none()
        };
        let prepared = Rc::new(PreparedDocument {
            tokens: self.model.input_builder().tokenize_document(document)?,
            unread: document.reading_order().iter().copied().filter(is_unknown).collect(),
        });
        known.insert(address, (Arc::downgrade(document), prepared.clone()));
        Ok(prepared)
    }
}

fn ids(document: &Document, nodes: &[NodeId]) -> Vec<String> {
    nodes.iter().map(|&id| document.node(id).id().to_owned()).collect()
}

fn task_of(saved: &SavedModel) -> Result<Choice<TaskSettings>> {
    let folder = saved.folder.display();
    require!(
        !saved.spec.heads.is_empty(),
        "{folder} is a probed encoder without heads; `encode` gives its states"
    );
    Choice::deserialize(&saved.task).blame(folder)
}
