//! A handle on a trained model. Callers tokenise on their own threads, and a worker runs the model.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde::Deserialize;

use super::untrained;
use super::worker::{Request, Worker};
use crate::component::Choice;
use crate::data::dataset::Example;
use crate::data::input::{InputBuilder, InputSettings, TokenizedDocument};
use crate::document::{Document, NodeId};
use crate::model::{Blueprint, Model, Purpose, SavedModel};
use crate::recipe::TaskSettings;
use crate::support::error::{Blame, require};
use crate::task::{Record, Task};
use crate::{DeviceChoice, Overrides, Recipe, Registry, Result, Seed};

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
    worker: Worker,
    task: Box<dyn Task>,
    inputs: Arc<InputBuilder>,
    input_settings: InputSettings,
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
    nodes: TokenizedDocument,
    /// The nodes with text whose types the model does not read.
    skipped: Vec<NodeId>,
}

impl Predictor {
    /// Opens the `model/` folder of a run, or a recipe that needs no training, by its file or its
    /// shipped name. Nodes of types that the model does not know, such as figures, are read as
    /// paragraphs.
    pub fn open(model: &Path, device: DeviceChoice, registry: &Registry) -> Result<Self> {
        if untrained::names_recipe(model)? {
            let recipe = Recipe::load(model, &Overrides::default(), registry)?;
            return Self::from_recipe(&recipe, None, device, registry);
        }
        let mut saved = SavedModel::read(model, registry)?;
        saved.spec.input.read_every_type();
        let task = registry.tasks.build(&task_of(&saved)?)?;
        Self::new(saved, task, device, registry)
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
        let mut spec = recipe.model_spec(Some(name), registry)?;
        require!(
            spec.auxiliaries(registry)?.is_empty(),
            "`{}` needs a second model; `docstruct run` gives a `model` folder with both",
            recipe.name
        );
        spec.input.read_every_type();
        let (task, input) = (registry.tasks.build(recipe.task(name)?)?, spec.input.clone());
        let (name, registry) = (recipe.name.clone(), registry.clone());
        Self::start(task, input, move || {
            let blueprint = Blueprint::open(spec, None, &registry)?;
            let model = blueprint.build(Purpose::Task(Seed(0)), device.resolve()?, &registry)?;
            untrained::check_weights(&model, &name).map(|()| model)
        })
    }

    pub(super) fn new(
        saved: SavedModel,
        task: Box<dyn Task>,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<Self> {
        let registry = registry.clone();
        Self::start(task, saved.spec.input.clone(), move || {
            saved.blueprint(&registry)?.build(Purpose::Saved, device.resolve()?, &registry)
        })
    }

    fn start(
        task: Box<dyn Task>,
        input_settings: InputSettings,
        load: impl FnOnce() -> Result<Model> + Send + 'static,
    ) -> Result<Self> {
        let (worker, inputs) = Worker::start(load)?;
        let shared = Shared { worker, task, inputs, input_settings, documents: Mutex::default() };
        Ok(Self { shared: Arc::new(shared), top_evidence: None })
    }

    /// Lists the best `count` nodes as evidence, whatever their scores. Other clones are not
    /// affected.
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
        let Shared { worker, task, inputs, .. } = &*self.shared;
        let (document, question) = (&example.document, example.question.as_deref());
        require!(
            !task.needs_question() || question.is_some_and(|text| !text.trim().is_empty()),
            "this model was trained on questions, so it needs one"
        );
        let tokens = self.tokenize(document)?;
        let input = inputs.build_from(&tokens.nodes, question)?;
        let unread = [&tokens.skipped[..], &input.cut_nodes[..]].concat();
        let (cut, unknown, top_evidence) = (input.cut, input.unknown, self.top_evidence);
        let response =
            worker.predict(Request { document: document.clone(), input, top_evidence })?;
        let record = Record {
            question: example.question.clone(),
            cut,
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
        let is_skipped = |&id: &NodeId| {
            let node = document.node(id);
            !node.text().is_empty() && self.shared.input_settings.type_of(node).is_none()
        };
        let nodes = self.shared.inputs.tokenize_document(document)?;
        let skipped = document.reading_order().iter().copied().filter(is_skipped).collect();
        Ok(tokens.insert(Arc::new(Tokens { nodes, skipped })).clone())
    }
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
