//! Questions about many files at once.

mod names;
mod shelf;
mod store;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::{Predictor, untrained};
use crate::data::dataset::{Answer, Example};
use crate::document::Document;
use crate::support::error::require;
use crate::support::{bm25, limits};
use crate::task::{Evidence, Record};
use crate::{DeviceChoice, Overrides, Recipe, Registry, Result};
use shelf::{Place, Shelf};

/// The passages that a model sees, unless its `select.shortlist` says otherwise.
const SHORTLIST: usize = 40;

/// Documents that are read and indexed once, with a model that answers from all of them.
///
/// ```no_run
/// use docstruct::{DeviceChoice, Library, Overrides, Registry};
///
/// let (registry, recipe) = (Registry::builtin(), Library::RECIPE.as_ref());
/// let library = Library::read(&["manuals".into()], &registry)?
///     .answering_with(recipe, &Overrides::default(), DeviceChoice::Auto, &registry)?;
/// let record = library.ask("How long is the warranty?", Library::TOP)?;
/// println!("{:?}, because of {:?}", record.answers, record.evidence);
/// # anyhow::Ok(())
/// ```
pub struct Library {
    shelf: Shelf,
    /// Without one, BM25 ranks the passages and nothing is answered.
    predictor: Option<Predictor>,
}

impl Library {
    /// The shipped recipe that `docstruct ask` uses.
    pub const RECIPE: &str = "bundled:ask";
    /// How many passages it cites.
    pub const TOP: usize = 3;

    /// Reads files and folders. Only the files that the cache lacks are parsed.
    pub fn read(paths: &[PathBuf], registry: &Registry) -> Result<Self> {
        Self::read_without(paths, None, registry)
    }

    pub(crate) fn read_without(
        paths: &[PathBuf],
        questions: Option<&Path>,
        registry: &Registry,
    ) -> Result<Self> {
        Ok(Self { shelf: Shelf::read(paths, questions, &registry.formats)?, predictor: None })
    }

    /// Loads the `model` folder of a run, or a recipe that needs no training. A recipe of BM25
    /// baselines needs no model.
    pub fn answering_with(
        self,
        model: &Path,
        overrides: &Overrides,
        device: DeviceChoice,
        registry: &Registry,
    ) -> Result<Self> {
        if !untrained::names_recipe(model)? {
            return Ok(Self {
                predictor: Some(Predictor::open_with(model, overrides, None, device, registry)?),
                ..self
            });
        }
        let recipe = Recipe::load(model, overrides, registry)?;
        let baselines = recipe.settings.tasks.values().map(|task| &task.shared.baselines);
        let is_bm25 =
            baselines.map(|all| all.values().map(|it| &it.name).eq(["bm25"])).all_equal_value()
                == Ok(true);
        let predictor = (!is_bm25).then(|| Predictor::from_recipe(&recipe, None, device, registry));
        Ok(Self { predictor: predictor.transpose()?, ..self })
    }

    /// The documents, whose ids are their paths.
    pub fn documents(&self) -> &[Document] {
        &self.shelf.documents
    }

    /// The answers, and the `top` best passages. A passage that holds the answer comes first. There
    /// is no answer if no passage passes the model's threshold, or if none supports it.
    pub fn ask(&self, question: &str, top: usize) -> Result<Record> {
        let question = question.trim();
        require!(!question.is_empty(), "the question is empty");
        require!(top > 0, "an answer needs at least one passage of evidence");
        limits::QUESTION_BYTES.check(question.len())?;
        let select = self.predictor.as_ref().and_then(Predictor::select);
        let size = select.and_then(|it| it.shortlist).unwrap_or(SHORTLIST).max(top);
        let shortlist = self.shelf.shortlist(question, size);
        let cite = |(document, node): Place, score| {
            let document = &self.shelf.documents[document];
            Evidence {
                document: Some(document.id().to_owned()),
                ..Evidence::new(document, node, score)
            }
        };
        let mut record = Record { question: Some(question.to_owned()), ..Record::default() };
        if let Some(predictor) = &self.predictor {
            let (tree, origins) = self.shelf.tree_of(&shortlist.passages)?;
            let example = Example::new(String::new(), Arc::new(tree), record.question, Vec::new());
            let ranking =
                predictor.clone().with_top_evidence(select.map_or(size, |it| it.top.max(top)));
            record = ranking.predict_shortlist(&example, &shortlist.question)?;
            for own in record.evidence.iter_mut().flatten() {
                *own = Evidence {
                    below_threshold: own.below_threshold,
                    ..cite(origins[&own.node], own.score)
                };
            }
            // These name nodes of the tree, which the caller never sees.
            (record.unread, record.unread_count, record.node_labels) = Default::default();
            record.node_probabilities.clear();
        }
        let by_bm25 =
            || shortlist.passages.iter().map(|&(place, score)| cite(place, score)).collect();
        let mut evidence = record.evidence.take().unwrap_or_else(by_bm25);
        if let Some(answers) = &mut record.answers {
            let read = &evidence[..select.map_or(size, |it| it.top).min(evidence.len())];
            answers.retain(|answer| is_supported(answer, read));
            let holds = |it: &Evidence| answers.iter().any(|answer| holds(it, answer));
            if let Some(first) = read.iter().position(holds) {
                evidence[..=first].rotate_right(1);
            }
        }
        evidence.truncate(top);
        let document = evidence.first().and_then(|best| best.document.clone()).unwrap_or_default();
        Ok(Record { document, evidence: Some(evidence), ..record })
    }
}

fn is_yes_or_no(answer: &Answer) -> bool {
    ["yes", "no"].contains(&&*names::words(&answer.text))
}

/// Whether the passage has the answer word for word.
fn holds(evidence: &Evidence, answer: &Answer) -> bool {
    let [text, part] = [&evidence.text, &answer.text].map(|it| format!(" {} ", names::words(it)));
    !is_yes_or_no(answer) && text.contains(&part)
}

/// A reader may answer from what it remembers. Half of an answer's words must be in the evidence.
fn is_supported(answer: &Answer, evidence: &[Evidence]) -> bool {
    let texts = evidence.iter().flat_map(|it| it.heading_path.iter().chain([&it.text]));
    let words = |text: &str| bm25::stems(&names::words(text));
    let (known, own) = (words(&texts.format(" ").to_string()), words(&answer.text));
    let known: HashSet<_> = known.split_whitespace().collect();
    let found = own.split_whitespace().filter(|word| known.contains(word)).count();
    let is_quoted = is_yes_or_no(answer) || 2 * found >= own.split_whitespace().count();
    is_quoted && evidence.iter().any(|it| !it.below_threshold)
}
