//! What makes two runs, or two cached stages, the same.
//!
//! Manifests store an identity's JSON, and the cache names stages by its hash. So no key may change
//! its spelling, and a new key must be left out of the JSON wherever it cannot change a result.
//! Hashes of contents stand in for paths, so that files may move.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::component::{Catalog, Choice, Override, Role, is_default};
use crate::data::dataset::{self, Data, Example, Split};
use crate::data::input::{Infusion, InputSettings};
use crate::document::Document;
use crate::model::{Blueprint, ModelSpec};
use crate::modules::head::HeadSettings;
use crate::nn::{Adapter, Precision};
use crate::recipe::TaskSettings;
use crate::support::{hash, secrets};
use crate::task::baseline::BaselineSettings;
use crate::task::probe::ProbeSettings;
use crate::train::optimizer::OptimizerSettings;
use crate::{Recipe, Registry, Result};

/// Part of every identity, so raising it would stop all released runs from continuing. A change
/// that alters some results adds a field that only the affected runs have instead.
const IMPLEMENTATION: u32 = 1;
/// The signals that are known to ignore `meta`. Any other signal is taken to read it.
const SIGNALS_WITHOUT_META: [&str; 4] = ["type", "depth", "sep", "path"];
/// The parts of an identity that come from files or from the code.
const OUTSIDE_RECIPE: [&str; 6] =
    ["data", "meta", "encoder.checkpoint", "graph", "implementation", "plugins"];
/// One more such part, which only some runs have.
const SELECTOR_KEY: &str = "select.selector";

/// Where a run's predictions come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) enum RunKind {
    /// A model with heads, which is fine-tuned if the task has `train`.
    Finetuning,
    /// Probes on a frozen encoder.
    Probing,
    /// Baselines, without any model.
    Baselines,
}

impl RunKind {
    pub fn of(task: &TaskSettings) -> Self {
        if !task.baselines.is_empty() {
            Self::Baselines
        } else if !task.probes.is_empty() {
            Self::Probing
        } else {
            Self::Finetuning
        }
    }

    pub fn has_model(self) -> bool {
        self != Self::Baselines
    }
}

/// All that decides the result of a run.
#[derive(Clone, Serialize)]
pub(super) struct Identity {
    #[serde(flatten)]
    method: MethodIdentity,
    implementation: u32,
    pub seed: u64,
    task: TaskIdentity,
    #[serde(flatten)]
    data: DataIdentity,
    #[serde(flatten)]
    components: Components,
    /// The key of the selector, and the settings of its use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select: Option<Value>,
}

/// The part of an [`Identity`] that depends on the [`RunKind`].
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub(super) enum MethodIdentity {
    Finetuning {
        #[serde(flatten)]
        base: BaseModelIdentity,
        heads: IndexMap<String, Choice<HeadSettings>>,
        train: Option<Value>,
        #[serde(skip_serializing_if = "Map::is_empty")]
        graph: Map<String, Value>,
    },
    Probing {
        #[serde(flatten)]
        base: BaseModelIdentity,
        probes: Vec<Choice<ProbeSettings>>,
        fit: Value,
    },
    Baselines {
        baselines: IndexMap<String, Choice<BaselineSettings>>,
        input: InputSettings,
    },
}

/// All settings that decide the outputs of the backbone before the task's own training.
#[derive(Clone, Serialize)]
pub(super) struct BaseModelIdentity {
    /// The encoder's settings, with a [`CheckpointIdentity`] in place of the checkpoint's name.
    encoder: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    lora: Option<Adapter>,
    input: InputSettings,
    infusion: Infusion,
    precision: Precision,
    pretrain: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    answer_markers: bool,
}

#[derive(Serialize)]
struct CheckpointIdentity {
    weights: String,
    config: String,
    tokenizer: String,
    #[serde(skip_serializing_if = "is_default")]
    reads_added_tokens: bool,
    /// The further files that a saved model carries, such as a chat template.
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<String>,
}

#[derive(Clone, Serialize)]
struct TaskIdentity {
    r#type: String,
    settings: Map<String, Value>,
}

/// The hashes of a task's data, by split.
#[derive(Clone, Serialize)]
pub(super) struct DataIdentity {
    #[serde(rename = "data")]
    examples: BTreeMap<Split, String>,
    /// Only the splits whose documents have `meta`, and only if a component may read it. These
    /// hashes are apart from those of the examples, by which reports decide whether scores compare.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    meta: BTreeMap<Split, String>,
    /// The number of folds, if the splits are those that cross-validation pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    folds: Option<usize>,
    /// What runs of version 0.1.0 recorded for the same data settings, where that differs.
    #[serde(skip)]
    pub released: Vec<ReleasedData>,
}

/// The data of a run of version 0.1.0, which read some files differently and did not hash `meta`.
#[derive(Clone)]
pub(super) struct ReleasedData {
    pub identity: StoredIdentity,
    /// Why the run may have had other files or examples than today's, or `None` if it had these.
    pub doubt: Option<String>,
}

/// What the names and settings of a run's components do not tell about them.
#[derive(Clone, Default, Serialize)]
pub(super) struct Components {
    /// The versions that plugins declare, by role and name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    plugins: BTreeMap<&'static str, BTreeMap<String, String>>,
    #[serde(skip)]
    pub reads_meta: bool,
}

/// An [`Identity`] as a manifest has it. It stays JSON, as another release may have other keys.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct StoredIdentity(Value);

impl Identity {
    pub fn new(
        task: &Choice<TaskSettings>,
        method: MethodIdentity,
        data: DataIdentity,
        components: Components,
        seed: u64,
    ) -> Self {
        let task = TaskIdentity { r#type: task.name.clone(), settings: task.own.clone() };
        Self { method, implementation: IMPLEMENTATION, seed, task, data, components, select: None }
    }

    pub fn with_seed(&self, seed: u64) -> Self {
        Self { seed, ..self.clone() }
    }

    pub fn to_stored(&self) -> StoredIdentity {
        StoredIdentity(secrets::redact_json(json!(self)))
    }

    pub fn hash(&self) -> Result<String> {
        hash::of_value(&self.to_stored())
    }

    /// The dotted keys in which `stored` is another run.
    pub fn differences(&self, stored: &StoredIdentity) -> Vec<String> {
        let mut keys = differences(&stored.0, &self.to_stored().0);
        if self.data.matches_released(stored) {
            keys.retain(|key| !is_under(key, &["data", "meta"]));
        }
        // No recipe has the stored key of an auxiliary model.
        keys.iter()
            .map(|key| key.strip_suffix(".companion").unwrap_or(key).to_owned())
            .unique()
            .collect()
    }

    /// The [`Self::differences`] that can arise while the recipe stays the same.
    pub fn differences_outside_recipe(&self, stored: &StoredIdentity) -> Vec<String> {
        self.differences(stored)
            .into_iter()
            .filter(|key| is_under(key, &OUTSIDE_RECIPE) || key == SELECTOR_KEY)
            .collect()
    }

    /// A hash of the parts that can change while the recipe stays the same.
    pub fn hash_outside_recipe(&self) -> Result<String> {
        let StoredIdentity(all) = self.to_stored();
        let keys = OUTSIDE_RECIPE.into_iter().chain(self.select.as_ref().map(|_| SELECTOR_KEY));
        hash::of_value(
            &keys.map(|key| key.split('.').fold(&all, |it, part| &it[part])).collect_vec(),
        )
    }

    /// Why the data of a run of version 0.1.0 is not accepted, if the user may have changed
    /// nothing.
    pub fn doubt_about(&self, stored: &StoredIdentity) -> Option<&str> {
        let doubt = self.data.released_like(stored).find_map(|it| it.doubt.as_deref());
        doubt.filter(|_| !self.data.matches_released(stored))
    }
}

impl MethodIdentity {
    /// `auxiliary_keys` has the key of each graph module's auxiliary model.
    pub fn finetuning(
        base: BaseModelIdentity,
        recipe: &Recipe,
        task: &TaskSettings,
        spec: &ModelSpec,
        auxiliary_keys: &IndexMap<&str, &str>,
        registry: &Registry,
    ) -> Result<Self> {
        let mut graph = Map::new();
        for (name, choice) in &spec.graph {
            let (module, mut settings) = (registry.graph_modules.build(choice)?, json!(choice));
            if let Some(source) = module.auxiliary(registry)? {
                remove_entries(&mut settings, &json!(source));
                // Released runs store the auxiliary model under this key.
                settings["companion"] = auxiliary_keys[name.as_str()].into();
            }
            if let Some(folder) = module.folder(registry)? {
                remove_entries(&mut settings, &json!({ "path": folder }));
                settings["files"] = hash::of_folder(&folder)?.into();
            }
            graph.insert(name.clone(), settings);
        }
        let train = task.train.as_ref().map(|it| with_optimizer(it, &it.optimizer, recipe));
        // The model's heads have the settings that come from the checkpoint too.
        let mut heads = task.heads.clone();
        heads.extend(spec.heads.iter().map(|(name, own)| (name.clone(), own.head.clone())));
        Ok(Self::Finetuning { base, heads, train: train.transpose()?, graph })
    }

    pub fn probing(base: BaseModelIdentity, recipe: &Recipe, task: &TaskSettings) -> Result<Self> {
        let fit = task.fit.clone().unwrap_or_default();
        let fit = with_optimizer(&fit, &fit.optimizer, recipe)?;
        Ok(Self::Probing { base, probes: task.probes.clone(), fit })
    }
}

impl BaseModelIdentity {
    /// Downloads the weights, to hash them.
    pub fn new(
        recipe: &Recipe,
        task: &TaskSettings,
        input: &InputSettings,
        blueprint: &Blueprint,
    ) -> Result<Self> {
        let (spec, vocabulary) = (&blueprint.spec, blueprint.inputs.vocabulary());
        let mut encoder = json!(spec.encoder);
        encoder["checkpoint"] = json!(CheckpointIdentity {
            weights: blueprint.checkpoint.weights_hash()?,
            config: hash::of_value(&blueprint.checkpoint.config::<Value>()?)?,
            tokenizer: hash::of_bytes(vocabulary.source()),
            reads_added_tokens: vocabulary.reads_added_tokens(),
            files: blueprint.files_hash()?,
        });
        let pretrain =
            task.pretrain.as_ref().map(|it| with_optimizer(it, &it.schedule.optimizer, recipe));
        Ok(Self {
            encoder,
            lora: spec.lora.clone(),
            input: input.clone(),
            infusion: spec.infusion.clone(),
            precision: spec.precision,
            pretrain: pretrain.transpose()?,
            answer_markers: spec.answer_markers,
        })
    }

    /// The part of the key of cached states that the recipe decides. Input settings and signals are
    /// not in it, since each file of states is named by its input's ids.
    pub fn states_key(&self, recipe: &Recipe, registry: &Registry) -> Result<String> {
        let mut encoder = self.encoder.clone();
        // An encoder that could train, but does not, gives the same states as a frozen one.
        encoder.as_object_mut().and_then(|settings| settings.remove("learns"));
        let version =
            recipe.settings.encoder.as_ref().map(|it| registry.encoders.version(&it.name));
        hash::of_value(&(IMPLEMENTATION, encoder, self.precision, version))
    }

    /// The cache key of the pre-trained weights and of the encoder's states. The data counts only
    /// with pre-training, and the components that read the backbone's outputs never count.
    pub fn stage_key(
        &self,
        data: &DataIdentity,
        recipe: &Recipe,
        registry: &Registry,
    ) -> Result<String> {
        const PRETRAINING_SPLITS: [Split; 2] = [Split::Train, Split::Dev];
        #[derive(Serialize)]
        struct Stage<'a> {
            #[serde(flatten)]
            base: &'a BaseModelIdentity,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            meta: BTreeMap<Split, String>,
            #[serde(flatten)]
            components: Components,
        }
        let (components, pretrains) =
            (Components::of_base_model(recipe, registry), self.pretrain.is_some());
        let mut meta = data.meta.clone();
        meta.retain(|split, _| {
            pretrains && components.reads_meta && PRETRAINING_SPLITS.contains(split)
        });
        let examples = pretrains.then(|| PRETRAINING_SPLITS.map(|split| data.examples.get(&split)));
        hash::of_value(&(IMPLEMENTATION, Stage { base: self, meta, components }, examples))
    }
}

impl DataIdentity {
    pub fn new(data: &Data, components: &Components) -> Result<Self> {
        let (mut examples, mut meta) = (BTreeMap::new(), BTreeMap::new());
        for (&split, own) in &data.splits {
            examples.insert(split, dataset::fingerprint(own)?);
            if components.reads_meta {
                meta.extend(meta_hash(own)?.map(|hash| (split, hash)));
            }
        }
        let folds = data.folds.as_ref().map(|folds| folds.count);
        Ok(Self { examples, meta, folds, released: Vec::new() })
    }

    pub fn has_meta(&self) -> bool {
        !self.meta.is_empty()
    }

    pub fn has_examples_of(&self, other: &Self) -> bool {
        self.examples == other.examples
    }

    /// Whether the run read the same examples, to the letter.
    pub fn reads_as(&self, stored: &StoredIdentity) -> bool {
        *stored.data() == json!(self.examples)
    }

    /// Whether the run had the same examples, even if version 0.1.0 read their text differently.
    pub fn matches(&self, stored: &StoredIdentity) -> bool {
        self.reads_as(stored) || self.matches_released(stored)
    }

    fn matches_released(&self, stored: &StoredIdentity) -> bool {
        self.released_like(stored).any(|released| released.doubt.is_none())
    }

    fn released_like(&self, stored: &StoredIdentity) -> impl Iterator<Item = &ReleasedData> {
        let (data, has_meta) = (stored.data().clone(), !stored.0["meta"].is_null());
        self.released.iter().filter(move |it| !has_meta && *it.identity.data() == data)
    }
}

impl Components {
    /// All components that a run of `task` uses. Data sets and formats are not among them, because
    /// the [`DataIdentity`] hashes what they give.
    pub fn of_run(recipe: &Recipe, task: &str, registry: &Registry) -> Result<Self> {
        let (choice, mut all) = (recipe.task(task)?, Self::default());
        if RunKind::of(&choice.shared).has_model() {
            all = Self::of_base_model(recipe, registry);
            for module in recipe.model_spec(Some(task), registry)?.graph.values() {
                all.add_document_reader(&registry.graph_modules, &module.name);
                if let Some(parser) = module.own.get("parser").and_then(|it| it["type"].as_str()) {
                    all.add_document_reader(&registry.discourse_parsers, parser);
                }
            }
        }
        let TaskSettings { heads, baselines, probes, .. } = &choice.shared;
        all.add_document_reader(&registry.tasks, &choice.name);
        heads.values().for_each(|it| all.add_document_reader(&registry.heads, &it.name));
        baselines.values().for_each(|it| all.add_document_reader(&registry.baselines, &it.name));
        // A probe gets a copy of the tree without `meta`.
        probes.iter().for_each(|it| all.add(&registry.probes, &it.name));
        Ok(all)
    }

    fn of_base_model(recipe: &Recipe, registry: &Registry) -> Self {
        let (settings, mut all) = (&recipe.settings, Self::default());
        settings.encoder.iter().for_each(|encoder| all.add(&registry.encoders, &encoder.name));
        for signal in settings.infusion.signals() {
            all.add(&registry.signals, &signal.name);
            all.reads_meta |= !SIGNALS_WITHOUT_META.contains(&signal.name.as_str());
        }
        all
    }

    fn add<R: Role + ?Sized>(&mut self, catalog: &Catalog<R>, name: &str) {
        if let Some(version) = catalog.version(name) {
            self.plugins.entry(R::NAME).or_default().insert(name.to_owned(), version.to_owned());
        }
    }

    /// For a role that is given whole documents, whose `meta` a plugin may read.
    fn add_document_reader<R: Role + ?Sized>(&mut self, catalog: &Catalog<R>, name: &str) {
        self.add(catalog, name);
        self.reads_meta |= catalog.plugin(name).is_some();
    }
}

impl StoredIdentity {
    pub fn as_json(&self) -> &Value {
        &self.0
    }

    pub fn kind(&self) -> RunKind {
        if self.0["baselines"].is_object() {
            RunKind::Baselines
        } else if self.0["probes"].is_array() {
            RunKind::Probing
        } else {
            RunKind::Finetuning
        }
    }

    pub fn encoder_type(&self) -> Option<&str> {
        self.0["encoder"]["type"].as_str()
    }

    /// The task's type and own settings.
    pub fn task(&self) -> Option<Choice<()>> {
        let task = &self.0["task"];
        let (name, own) = (task["type"].as_str()?, task["settings"].as_object()?);
        Some(Choice { name: name.to_owned(), shared: (), own: own.clone() })
    }

    /// The hash of each split's examples.
    pub(super) fn data(&self) -> &Value {
        &self.0["data"]
    }

    pub(super) fn has_input(&self, input: &InputSettings) -> bool {
        self.0["input"] == json!(input)
    }
}

/// The dotted keys under which two values differ. An absent key equals a null one.
pub(super) fn differences(old: &Value, new: &Value) -> Vec<String> {
    fn under(key: &str, old: &Value, new: &Value) -> Vec<String> {
        match (old.as_object(), new.as_object()) {
            (Some(left), Some(right)) => {
                let keys = left.keys().chain(right.keys()).unique();
                keys.flat_map(|inner| under(&format!("{key}.{inner}"), &old[inner], &new[inner]))
                    .collect()
            }
            _ if old == new => Vec::new(),
            _ => vec![key.trim_start_matches('.').to_owned()],
        }
    }
    under("", old, new)
}

/// Whether a dotted `key` is one of `tables`, or lies in one.
fn is_under(key: &str, tables: &[&str]) -> bool {
    let mut rests = tables.iter().filter_map(|table| key.strip_prefix(table));
    rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A stage's `settings`, with the optimizer that it really uses in place of its overrides.
fn with_optimizer(
    settings: &impl Serialize,
    overrides: &Override<OptimizerSettings>,
    recipe: &Recipe,
) -> Result<Value> {
    let mut settings = json!(settings);
    settings["optimizer"] = json!(overrides.apply(&recipe.settings.optimizer)?);
    Ok(settings)
}

/// Takes out of `settings`, at any depth, the keys that have the same value in `entries`.
fn remove_entries(settings: &mut Value, entries: &Value) {
    if let Some(table) = settings.as_object_mut() {
        table.retain(|key, value| entries.get(key) != Some(value));
        table.values_mut().for_each(|value| remove_entries(value, entries));
    }
}

/// A hash of the `meta` of the examples' documents and of their nodes, unless there is none.
fn meta_hash(examples: &[Example]) -> Result<Option<String>> {
    let of_document = |document: &Document| {
        let mut itg = document.to_itg()?;
        // Every reader leaves this count of the nodes.
        itg["meta"].as_object_mut().and_then(|meta| meta.remove("ix_counter"));
        let owners = itg["nodes"].as_array().into_iter().flatten().chain([&itg]);
        let filled = owners.filter(|it| it["meta"].as_object().is_some_and(|it| !it.is_empty()));
        let entries = filled.map(|owner| (&owner["ix"], &owner["meta"])).collect_vec();
        (!entries.is_empty()).then(|| hash::of_value(&entries)).transpose()
    };
    let documents = dataset::documents_of(examples).into_par_iter();
    let hashes: Vec<_> = documents.map(|document| of_document(document)).collect::<Result<_>>()?;
    hashes.iter().any(Option::is_some).then(|| hash::of_value(&hashes)).transpose()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use schemars::JsonSchema;

    use super::*;
    use crate::Overrides;
    use crate::data::input::Signal;
    use crate::document::NodeId;
    use crate::testing::fixture;

    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Constant {}

    impl Signal for Constant {
        fn labels(&self, _: &InputSettings) -> Vec<String> {
            vec!["node".to_owned()]
        }

        fn label_of(&self, _: &InputSettings, _: &Document, _: NodeId) -> usize {
            0
        }
    }

    /// The key of QASPER's pre-training with `signal`, where a node of `split` has `meta`.
    fn stage_key(signal: &str, version: &str, split: Split, meta: Option<u32>) -> String {
        let mut registry = Registry::builtin();
        registry.signals.add_versioned::<Constant>("constant", version).unwrap();
        let sets = vec![
            format!("infusion.emb=['{signal}']"),
            format!("encoder.checkpoint={}", fixture("checkpoints/led").display()),
            "encoder.max_tokens=64".to_owned(),
        ];
        let overrides = Overrides { sets, ..Overrides::default() };
        let recipe = Recipe::load("led-vanilla".as_ref(), &overrides, &registry).unwrap();
        let mut data = Data::default();
        for own in Split::ALL {
            let mut document = Document::of_paragraphs("d", &["Text."]).unwrap();
            if let Some(value) = meta.filter(|_| own == split) {
                document.set_meta(document.root(), "key", value.into());
            }
            let example = Example::new("e".to_owned(), Arc::new(document), None, Vec::new());
            data.splits.insert(own, vec![example]);
        }
        // As if a plugin's head read `meta`, which must not reach the stage's key.
        let components = Components { reads_meta: true, ..Components::default() };
        let data = DataIdentity::new(&data, &components).unwrap();
        assert_eq!(data.has_meta(), meta.is_some());
        let spec = recipe.model_spec(Some("qasper"), &registry).unwrap();
        let blueprint = Blueprint::open(spec, None, &registry).unwrap();
        let task = &recipe.task("qasper").unwrap().shared;
        let base = BaseModelIdentity::new(&recipe, task, &blueprint.spec.input, &blueprint);
        base.unwrap().stage_key(&data, &recipe, &registry).unwrap()
    }

    #[test]
    fn meta_and_versions_change_a_stages_key_only_if_they_can_change_its_weights() {
        let plain = stage_key("constant", "1", Split::Train, None);
        let others = [
            stage_key("constant", "2", Split::Train, None),
            stage_key("constant", "1", Split::Train, Some(1)),
            stage_key("constant", "1", Split::Train, Some(2)),
            stage_key("constant", "1", Split::Dev, Some(1)),
        ];
        assert!(others.iter().chain([&plain]).all_unique());
        assert_eq!(stage_key("constant", "1", Split::Test, Some(1)), plain);
        assert_eq!(
            stage_key("depth", "1", Split::Train, None),
            stage_key("depth", "2", Split::Train, Some(1))
        );
    }
}
