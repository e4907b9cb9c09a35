//! Using a trained model: on new documents, and on other data.

mod evaluation;
mod page;
mod questions;
mod text;

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

pub(crate) use evaluation::Evaluation;
pub(crate) use page::page;
pub(crate) use questions::Questions;
pub(crate) use text::{text, unread};

use crate::component::Choice;
use crate::dataset::Example;
use crate::document::Document;
use crate::model::{Purpose, SavedModel};
use crate::recipe::TaskSettings;
use crate::support::error::{Blame, require};
use crate::task::{Record, Task};
use crate::{DeviceChoice, Model, Registry, Result};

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
        })
    }

    /// Lists the best `count` nodes as evidence, however low or high their scores.
    pub fn with_top_evidence(mut self, count: usize) -> Self {
        self.model.top_evidence = Some(count);
        self
    }

    /// What the model says. [`Record::cut`] and [`Record::unread`] tell what did not fit.
    pub fn predict(&self, document: &Arc<Document>, question: Option<&str>) -> Result<Record> {
        self.answer(&Example::new(
            document.id().to_owned(),
            document.clone(),
            question.map(String::from),
            Vec::new(),
        ))
    }

    pub(crate) fn answer(&self, example: &Example) -> Result<Record> {
        let (document, question) = (&example.document, example.question.as_deref());
        require!(
            !self.task.needs_question() || question.is_some_and(|text| !text.trim().is_empty()),
            "this model was trained on questions, so it needs one"
        );
        let input = self.model.input(document, question)?;
        let (prediction, answer_cut) = self.model.predict_with_cut(document, &input)?;
        let record = self.task.record(example, &prediction);
        let unknown =
            document.reading_order().iter().filter(|&&id| !document.node(id).text().is_empty());
        let unknown =
            unknown.filter(|&&id| self.model.spec().input.type_of(document.node(id)).is_none());
        let unread = unknown.chain(&input.cut_nodes).map(|&id| document.node(id).id().to_owned());
        Ok(Record {
            question: example.question.clone(),
            cut: input.cut,
            answer_cut,
            unknown: input.unknown,
            unread: unread.collect(),
            ..record
        })
    }
}

fn task_of(saved: &SavedModel) -> Result<Choice<TaskSettings>> {
    let folder = saved.folder.display();
    require!(
        !saved.spec.heads.is_empty(),
        "{folder} is a probed encoder without heads; `encode` gives its states"
    );
    Choice::deserialize(&saved.task).blame(folder)
}
