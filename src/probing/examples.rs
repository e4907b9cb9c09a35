//! The examples that the probes get from one document.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::data::input::{InputSettings, ModelInput};
use crate::document::{Document, NodeId};
use crate::task::probe::{Candidate, Probe, balanced};
use crate::{Result, Seed};

/// One document's examples for every probe.
pub(crate) struct ProbeExamples {
    pub document: Arc<Document>,
    /// The document's index among all documents of its split, including those that are left out.
    pub(super) index: usize,
    /// The cache file with the document's states.
    pub(super) states: PathBuf,
    /// The length of the document's input.
    pub tokens: usize,
    /// The node of each row of the states.
    nodes: Vec<NodeId>,
    /// `[probes][examples]`, with the probes in the recipe's order.
    pub(super) by_probe: Vec<Vec<ProbeExample>>,
}

pub(super) struct ProbeExample {
    /// The example's nodes, as rows of the document's states.
    pub rows: Vec<usize>,
    pub label: String,
}

impl ProbeExamples {
    /// `probes` come with the seeds that pick their examples.
    pub(super) fn new(
        document: Arc<Document>,
        index: usize,
        input: &ModelInput,
        settings: &InputSettings,
        probes: &[(Box<dyn Probe>, Seed)],
        states: PathBuf,
    ) -> Result<Self> {
        let (tree, original) = visible_tree(&document, settings)?;
        let nodes: Vec<_> = input.nodes.iter().map(|span| span.node).collect();
        // The root stays in the tree even if the model does not read it. It then has no examples.
        let rows: HashMap<_, _> = (0..)
            .zip(&nodes)
            .filter(|&(_, &node)| !document.node(node).text().is_empty())
            .map(|(row, &node)| (node, row))
            .collect();
        let row = |node: &NodeId| rows.get(&original[node.index()]).copied();
        let place = |Candidate { nodes, label }| ProbeExample {
            rows: nodes.iter().filter_map(row).collect(),
            label,
        };
        let examples = probes.iter().map(|(probe, seed)| {
            let is_read = |node: &NodeId| row(node).is_some();
            let kept = balanced(&**probe, &tree, is_read, seed.derive(document.id()));
            kept.into_iter().map(place).collect()
        });
        let by_probe = examples.collect();
        Ok(Self { document, index, states, tokens: input.ids.len(), nodes, by_probe })
    }

    /// The ids of the nodes that an example is about.
    pub(super) fn ids_of(&self, example: &ProbeExample) -> Vec<String> {
        example
            .rows
            .iter()
            .map(|&row| self.document.node(self.nodes[row]).id().to_owned())
            .collect()
    }
}

/// The tree of the nodes whose text the model reads, and each node's id in `document`. Nodes
/// without text are left out under every infusion, so that all recipes get the same examples.
fn visible_tree(document: &Document, input: &InputSettings) -> Result<(Document, Vec<NodeId>)> {
    document.pruned(|node| input.type_of(node).is_some() && !node.text().is_empty())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::Registry;
    use crate::document::DocumentBuilder;
    use crate::testing::{real_data, tiny_blueprint};

    /// With every built-in probe, in the order of `recipes/tasks/probing.toml`.
    fn examples_of(sets: &[&str], documents: Vec<Document>) -> Vec<ProbeExamples> {
        let catalog = Registry::builtin().probes;
        let build = |name| (catalog.build_default(name).unwrap(), Seed(0));
        let probes = catalog.names().map(build).collect_vec();
        let blueprint = tiny_blueprint("led-control-atomic", "bart", sets);
        let examples = |document| {
            let input = blueprint.inputs.build(&document, None).unwrap();
            ProbeExamples::new(
                Arc::new(document),
                0,
                &input,
                &blueprint.spec.input,
                &probes,
                PathBuf::new(),
            )
        };
        documents.into_iter().map(examples).try_collect().unwrap()
    }

    #[test]
    fn without_a_title_examples_are_still_balanced_and_the_same_under_every_infusion() {
        let mut builder = DocumentBuilder::new("d", "");
        for _ in 0..4 {
            let section = builder.push(builder.root(), "title", "Heading");
            for text in ["One.", "", "Two.", "Three."] {
                builder.push(section, "p", text);
            }
        }
        let document = builder.finish().unwrap();
        let [plain, infused] = ["infusion.tok=[]", "infusion.tok=['type']"].map(|set| {
            let own = examples_of(&[set], vec![document.clone()]).remove(0);
            let asked = |example: &ProbeExample| (own.ids_of(example), example.label.clone());
            own.by_probe.iter().map(|all| all.iter().map(asked).collect_vec()).collect_vec()
        });
        assert_eq!(plain, infused);
        for examples in &plain {
            assert!(examples.iter().map(|(_, label)| label).counts().values().all_equal());
        }
        // 17 nodes allow 8 examples of each of `ancestor`'s labels; `tree_depth` needs the root.
        assert_eq!([2, 5].map(|probe| plain[probe].len()), [16, 0]);
    }

    #[test]
    #[ignore = "needs real data"]
    fn f1000rd_gives_the_example_counts_of_the_authors_code() {
        let formats = Registry::builtin().formats;
        let entries = std::fs::read_dir(real_data().join("f1000rd")).unwrap();
        let papers = entries
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
            .map(|path| formats.read(&path).unwrap());
        let documents = examples_of(&[], papers.collect());
        assert_eq!(documents.iter().map(|own| own.nodes.len()).sum::<usize>(), 6804);
        let count = |probe: usize| documents.iter().map(|own| own.by_probe[probe].len()).sum();
        assert_eq!(
            (0..7).map(count).collect::<Vec<usize>>(),
            [1881, 6724, 6724, 3534, 6724, 2445, 6506]
        );
    }
}
