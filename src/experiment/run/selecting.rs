//! A run with `[select]`: the selector chooses each example's nodes, and the rest is fine-tuning.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context;
use indexmap::IndexMap;
use serde_json::Value;

use super::auxiliary::AuxiliaryStage;
use super::base_model::BaseModel;
use super::context::Method;
use super::finetuning::Finetuning;
use super::folder::{RunFolder, Scores};
use super::selector::SelectorStage;
use crate::Result;
use crate::data::dataset::{Example, Selection, Split};
use crate::data::input::IndexedDocument;
use crate::document::{Document, NodeId};
use crate::model::{self, Blueprint, SELECTOR, SelectSpec, Selector};
use crate::support::progress::note;
use crate::support::wording::count;
use crate::train::PredictionLog;

pub(super) struct Selecting<'a> {
    reader: BaseModel<'a>,
    auxiliaries: IndexMap<String, AuxiliaryStage>,
    stage: Rc<SelectorStage>,
}

impl<'a> Selecting<'a> {
    /// Refuses what it can before the selector is trained.
    pub fn new(
        reader: BaseModel<'a>,
        auxiliaries: IndexMap<String, AuxiliaryStage>,
        stage: Rc<SelectorStage>,
    ) -> Result<Self> {
        reader.check_heads_can_learn()?;
        reader.blueprint.count_too_long(&[], reader.registry)?;
        for Example { id, document, question, .. } in reader.context.data.splits.values().flatten()
        {
            let nothing = Selection::new(document, Vec::new(), &[], 0);
            let input =
                reader.blueprint.inputs.build_selected(document, nothing, question.as_deref());
            input.with_context(|| format!("example {id}"))?;
        }
        Ok(Self { reader, auxiliaries, stage })
    }

    /// The examples of `split` with their selections. In training, each annotation becomes an
    /// example of its own, since each has its own gold evidence.
    fn select(&self, selector: &Selector, split: Split, scratch: &Path) -> Result<Vec<Example>> {
        let (examples, settings) = (self.reader.context.examples(split), &self.stage.settings);
        let mut selected = Vec::new();
        for (example, ranked) in examples.iter().zip(rank(selector, split, examples, scratch)?) {
            let with = |gold: &[NodeId], references| {
                let selection =
                    Selection::new(&example.document, ranked.clone(), gold, settings.top);
                Example { references, selection: Some(Arc::new(selection)), ..example.clone() }
            };
            if split == Split::Train && settings.gold && !example.references.is_empty() {
                selected.extend(
                    example.references.iter().map(|it| with(&it.evidence, vec![it.clone()])),
                );
            } else {
                selected.push(with(&[], example.references.clone()));
            }
        }
        Ok(selected)
    }
}

/// The best nodes of each example. A continued run reads those that it has from `scratch`.
fn rank(
    selector: &Selector,
    split: Split,
    examples: &[Example],
    scratch: &Path,
) -> Result<Vec<Vec<(NodeId, f64)>>> {
    let mut order: Vec<_> = (0..examples.len()).collect();
    // The questions about a document follow each other, so that only one index is held.
    order.sort_by_key(|&index| examples[index].document.id());
    let last: RefCell<Option<(Arc<Document>, IndexedDocument)>> = RefCell::default();
    let compute = |place: usize| {
        let Example { id, document, question, .. } = &examples[order[place]];
        let known = last.take().filter(|(known, _)| Arc::ptr_eq(known, document));
        let indexed = known.map_or_else(|| selector.index(document), |(_, indexed)| Ok(indexed))?;
        let ranking = selector.rank(document, &indexed, question.as_deref());
        let (ranked, input) = ranking.with_context(|| format!("the selector, on example {id}"))?;
        last.replace(Some((document.clone(), indexed)));
        let ranked = ranked.into_iter().map(|(node, score)| (document.position(node), score));
        Ok((ranked.collect::<Vec<_>>(), input.cut.nodes))
    };
    let log = PredictionLog::new(scratch.join(format!("{split}.jsonl")));
    // The documents are not tokenised yet, so their bytes stand for their tokens.
    let bytes = |place: usize| {
        let document = &examples[order[place]].document;
        document.reading_order().iter().map(|&id| document.node(id).text().len()).sum()
    };
    let results = log.complete(&format!("select {split}"), examples.len(), bytes, compute)?;
    if let cut @ 1.. = results.iter().filter(|(_, cut)| *cut > 0).count() {
        let (inputs, nodes) = (count(results.len(), "input"), results.iter().map(|it| it.1).sum());
        note(format!("select {split}: {cut} of {inputs} truncated ({} cut)", count(nodes, "node")));
    }
    let mut all = vec![Vec::new(); examples.len()];
    for (index, (ranked, _)) in order.iter().copied().zip(results) {
        let nodes = examples[index].document.reading_order();
        let node = |(position, score): (usize, f64)| Some((*nodes.get(position)?, score));
        let ranked = ranked.into_iter().map(node).collect::<Option<_>>();
        all[index] =
            ranked.with_context(|| format!("{} is damaged; delete it", scratch.display()))?;
    }
    Ok(all)
}

impl Method for Selecting<'_> {
    fn details(&self) -> Value {
        self.reader.details()
    }

    fn run(&self, seed: u64, folder: &RunFolder) -> Result<Scores> {
        let (whole, scratch) = (self.reader.context, folder.selecting());
        let mut spec = self.reader.blueprint.spec.clone();
        let select = spec.select.context("the model does not select")?;
        let (path, selector) = self.stage.provide(&self.reader, select, seed, &scratch)?;
        let mut splits = BTreeMap::new();
        for &split in whole.data.splits.keys() {
            if split != Split::Train || whole.settings.shared.trains() {
                splits.insert(split, self.select(&selector, split, &scratch)?);
            }
        }
        spec.select = Some(SelectSpec { threshold: selector.model.evidence_threshold(), ..select });
        drop(selector);

        let mut context = whole.with_splits(splits)?;
        // Pre-training reads whole documents, so its stage is the same as without a selector.
        context.data_identity = whole.data_identity.clone();
        context.inherited.merge(model::training_examples(&path)?);
        spec.auxiliary_folders.insert(SELECTOR.to_owned(), path);
        let mut reader = self.reader.on(&context);
        reader.blueprint = Blueprint::open(spec, None, reader.registry)?;
        Finetuning::new(reader, self.auxiliaries.clone())?.run(seed, folder)
    }
}
