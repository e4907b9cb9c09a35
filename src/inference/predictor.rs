//! A handle on a trained model. Callers tokenise on their own threads, and a worker runs the model.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::Deserialize;

use super::loading::{Loader, Models};
use super::untrained;
use super::worker::{Request, Response};
use crate::component::Choice;
use crate::data::dataset::{Example, Selection};
use crate::data::input::{IndexedDocument, InputBuilder};
use crate::document::{Document, Node, NodeId};
use crate::model::{SavedModel, SelectSpec, best_nodes};
use crate::recipe::TaskSettings;
use crate::support::error::{Blame, require};
use crate::task::{Record, Task};
use crate::{DeviceChoice, Model, ModelInput, Overrides, Recipe, Registry, Result};

/// A line of JSON lists at most this many unread nodes, since a long document can have thousands.
const MAX_UNREAD_LISTED: usize = 10;

/// A trained model with its task, which turns documents and questions into [`Record`]s.
///
/// Any number of threads may call it at once. Their requests are then encoded in batches, which
/// changes scores only by rounding.
///
/// Clones share one copy of the model, which lives on a
/// thread of its own until the last clone is dropped.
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
#[derive(Clone)]
pub struct Predictor {
    shared: Arc<Shared>,
    top_evidence: Option<usize>,
}

struct Shared {
    models: Models,
    task: Box<dyn Task>,
    /// Keyed by the document's address.
    documents: Mutex<HashMap<usize, Arc<CachedDocument>>>,
}

/// What all questions about a document share.
struct CachedDocument {
    /// Keeps the document's address from being given to another document.
    document: Weak<Document>,
    /// Locked while the first caller tokenises, so that other callers wait and do not repeat the
    /// work.
    tokens: Mutex<Option<Arc<Tokens>>>,
    has_warned: AtomicBool,
}

struct Tokens {
    nodes: IndexedDocument,
    /// The nodes with text whose types the model does not read.
    skipped: Vec<NodeId>,
}

impl Predictor {
    /// Opens the `model/` folder of a run, or a recipe that needs no training, by its file or its
    /// shipped name. Nodes of types that the model does not know, such as figures, are read as
    /// paragraphs.
    pub fn open(model: &Path, device: DeviceChoice, registry: &Registry) -> Result<Self> {
        Self::open_with(model, &Overrides::default(), None, device, registry)
    }

    /// [`Self::open`] with `overrides` and a `task`, which only a recipe takes.
    pub fn open_with(
        model: &Path,
        overrides: &Overrides,
        task: Option<&str>,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<Self> {
        if untrained::names_recipe(model)? {
            let recipe = Recipe::load(model, overrides, registry)?;
            return Self::from_recipe(&recipe, task, device, registry);
        }
        require!(
            overrides.profiles.is_empty() && overrides.sets.is_empty() && task.is_none(),
            "`--profile`, `--set` and `--task` apply to recipes, not to a trained model"
        );
        let saved = SavedModel::read(model, registry)?;
        let task = registry.tasks.build(&task_of(&saved)?)?;
        Ok(Self::of(task, Loader { device, registry, reads_every_type: true }.saved(saved)?))
    }

    /// The model of a recipe whose checkpoint has all of its weights, for `task` or else for the
    /// first task without `train` and `pretrain`. The task's data is not read.
    pub fn from_recipe(
        recipe: &Recipe,
        task: Option<&str>,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<Self> {
        let name = untrained::task(recipe, task)?;
        let models = Loader { device, registry, reads_every_type: true }.recipe(recipe, name)?;
        Ok(Self::of(registry.tasks.build(recipe.task(name)?)?, models))
    }

    pub(super) fn new(
        saved: SavedModel,
        task: Box<dyn Task>,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<Self> {
        Ok(Self::of(task, Loader { device, registry, reads_every_type: false }.saved(saved)?))
    }

    fn of(task: Box<dyn Task>, models: Models) -> Self {
        let shared = Shared { models, task, documents: Mutex::default() };
        Self { shared: Arc::new(shared), top_evidence: None }
    }

    /// Lists the best `count` nodes as evidence, whatever their scores. Other clones are not
    /// affected, and a model with `[select]` still reads its own `top` nodes.
    pub fn with_top_evidence(self, count: usize) -> Self {
        Self { top_evidence: Some(count), ..self }
    }

    /// The model's prediction. [`Record::cut`] and [`Record::unread`] say what did not fit. A
    /// document is tokenised once, however many questions it is asked.
    ///
    /// A failure inside libtorch, such as a failed allocation, is an error of this call alone.
    pub fn predict(&self, document: &Arc<Document>, question: Option<&str>) -> Result<Record> {
        let (id, question) = (document.id().to_owned(), question.map(String::from));
        let example = Example::new(id, document.clone(), question, Vec::new());
        let (record, unread) = self.predict_example(&example)?;
        self.warn_of_unknown_text(document, &record);
        Ok(Record { unread: ids(document, &unread), ..record })
    }

    /// Returns the record, which lists only the first unread nodes, and all the unread nodes.
    pub(crate) fn predict_example(&self, example: &Example) -> Result<(Record, Vec<NodeId>)> {
        let question = example.question.as_deref();
        self.predict_from(example, &*self.tokenize(&example.document)?, question)
    }

    /// The prediction on a document that is a shortlist already. A model that only ranks nodes gets
    /// `for_ranking` as its question.
    pub(super) fn predict_shortlist(&self, example: &Example, for_ranking: &str) -> Result<Record> {
        let Models { first, reader } = &self.shared.models;
        let question = if reader.is_some() || first.only_ranks {
            Some(for_ranking)
        } else {
            example.question.as_deref()
        };
        let tokens =
            Tokens { nodes: first.inputs.index(&example.document, None)?, skipped: Vec::new() };
        Ok(self.predict_from(example, &tokens, question)?.0)
    }

    /// Calls `work` with the model and its input. With a selector, that is the reader, on the nodes
    /// that were selected.
    pub(crate) fn with_input<T: Send + 'static>(
        &self,
        document: &Arc<Document>,
        question: Option<&str>,
        work: impl FnOnce(&Model, &Document, &ModelInput) -> T + Send + 'static,
    ) -> Result<T> {
        let (Models { first, reader }, document) = (&self.shared.models, document.clone());
        let nodes = &self.tokenize(&document)?.nodes;
        let (mut model, mut input) =
            (first, first.inputs.build_indexed(&document, nodes, question)?);
        if let Some((reader, select)) = reader {
            let request =
                Request { document: document.clone(), input, top_evidence: Some(select.top) };
            let ranked = best_nodes(first.worker.predict(request)?.prediction, usize::MAX)?;
            let selection = Selection::new(&document, ranked, &[], select.top);
            (model, input) =
                (reader, reader.inputs.build_selected(&document, selection, question)?);
        }
        input.unknown.warn(document.id());
        model.worker.call(move |model| work(model, &document, &input))
    }

    /// How the model uses its selector, if it has one.
    pub(super) fn select(&self) -> Option<SelectSpec> {
        self.shared.models.reader.as_ref().map(|(_, select)| *select)
    }

    /// `first_question` is for the selector, or else for the only model.
    fn predict_from(
        &self,
        example: &Example,
        tokens: &Tokens,
        first_question: Option<&str>,
    ) -> Result<(Record, Vec<NodeId>)> {
        let Shared { models, task, .. } = &*self.shared;
        let (document, question) = (&example.document, example.question.as_deref());
        require!(
            !task.needs_question() || question.is_some_and(|text| !text.trim().is_empty()),
            "this model was trained on questions, so it needs one"
        );
        let input = models.first.inputs.build_indexed(document, &tokens.nodes, first_question)?;
        let mut unread = [&tokens.skipped[..], &input.cut_nodes[..]].concat();
        let (mut cut, mut unknown) = (input.cut, input.unknown);
        let length = input.ids.len() + cut.tokens;
        let top = models.reader.as_ref().map(|(_, select)| select.top);
        let top_evidence = self.top_evidence.max(top);
        let request = |input| Request { document: document.clone(), input, top_evidence };
        let mut response = models.first.worker.predict(request(input))?;
        if let Some((reader, select)) = &models.reader {
            let ranked = best_nodes(response.prediction, usize::MAX)?;
            let mut selection = Selection::new(document, ranked, &[], select.top);
            selection.evidence.truncate(self.top_evidence.unwrap_or(select.top));
            // A selected node counts as unread only if the reader misses some of it.
            unread.retain(|node| !selection.read.contains(node));
            let is_skipped = |&&id: &&NodeId| is_skipped(&reader.inputs, document.node(id));
            unread.extend(selection.read.iter().filter(is_skipped));
            let input = reader.inputs.build_selected(document, selection, question)?;
            unread.extend(&input.cut_nodes);
            (cut.tokens, cut.nodes) = (cut.tokens + input.cut.tokens, cut.nodes + input.cut.nodes);
            unknown = unknown + input.unknown;
            let evidence_threshold = response.evidence_threshold;
            response = Response { evidence_threshold, ..reader.worker.predict(request(input))? };
        }
        let record = Record {
            question: example.question.clone(),
            cut,
            tokens: length,
            answer_cut: response.is_cut,
            unknown,
            unread: ids(document, &unread[..unread.len().min(MAX_UNREAD_LISTED)]),
            unread_count: unread.len(),
            ..task.record(example, &response.prediction).with_threshold(response.evidence_threshold)
        };
        Ok((record, unread))
    }

    /// Warns, once for each document, if the tokenizer could not spell some of the record's input.
    pub(crate) fn warn_of_unknown_text(&self, document: &Arc<Document>, record: &Record) {
        if record.unknown.unknown_characters > 0
            && !self.cached(document).has_warned.swap(true, Relaxed)
        {
            record.unknown.warn(document.id());
        }
    }

    /// The nodes of a document that have text and a type that the model reads.
    pub(super) fn readable_nodes(&self, document: &Document) -> Vec<NodeId> {
        let is_read = |node: &Node| {
            !node.text().is_empty() && !is_skipped(&self.shared.models.first.inputs, node)
        };
        document.reading_order()[1..]
            .iter()
            .copied()
            .filter(|&id| is_read(document.node(id)))
            .collect()
    }

    pub(super) fn task(&self) -> &dyn Task {
        &*self.shared.task
    }

    fn cached(&self, document: &Arc<Document>) -> Arc<CachedDocument> {
        let mut documents = self.shared.documents.lock().unwrap_or_else(PoisonError::into_inner);
        let address = Arc::as_ptr(document).addr();
        // Evicting only at these sizes keeps the total cost linear when many documents stay alive.
        if !documents.contains_key(&address) && documents.len().is_power_of_two() {
            documents.retain(|_, cached| cached.document.strong_count() > 0);
        }
        let new = || {
            let (tokens, has_warned) = Default::default();
            Arc::new(CachedDocument { document: Arc::downgrade(document), tokens, has_warned })
        };
        documents.entry(address).or_insert_with(new).clone()
    }

    fn tokenize(&self, document: &Arc<Document>) -> Result<Arc<Tokens>> {
        let cached = self.cached(document);
        let mut tokens = cached.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tokens) = &*tokens {
            return Ok(tokens.clone());
        }
        let Models { first, reader } = &self.shared.models;
        let shortlist = reader.as_ref().and_then(|(_, select)| select.shortlist);
        let nodes = first.inputs.index(document, shortlist)?;
        let skipped = document.reading_order().iter().copied();
        let skipped = skipped.filter(|&id| is_skipped(&first.inputs, document.node(id))).collect();
        Ok(tokens.insert(Arc::new(Tokens { nodes, skipped })).clone())
    }
}

/// Whether the node has text, and a type that the model does not read.
fn is_skipped(inputs: &InputBuilder, node: &Node) -> bool {
    !node.text().is_empty() && inputs.settings().type_of(node).is_none()
}

fn ids(document: &Document, nodes: &[NodeId]) -> Vec<String> {
    nodes.iter().map(|&id| document.node(id).id().to_owned()).collect()
}

/// The settings of the task that the model was trained on.
pub(super) fn task_of(saved: &SavedModel) -> Result<Choice<TaskSettings>> {
    let folder = saved.folder.display();
    require!(
        !saved.spec.heads.is_empty(),
        "{folder} is a probed encoder without heads; `encode` gives its states"
    );
    Choice::deserialize(&saved.task).blame(folder)
}
