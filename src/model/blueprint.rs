//! A model before its weights are loaded.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tch::Device;

use super::origin::Origin;
use super::requirements::{require_states, require_targets};
use super::spec::{HeadSpec, INFUSION_PREFIX, ModelSpec};
use super::{GRAPH_PREFIX, HEADS_PREFIX, Model, Module, is_task_parameter};
use crate::data::input::denoising::Objective;
use crate::data::input::{AnswerMarkers, InputBuilder, InputScope, Vocabulary};
use crate::modules::auxiliary::AuxiliaryModel;
use crate::modules::backbone::{
    Architecture, BackboneInfo, Checkpoint, CheckpointName, SearchSettings, WithoutDropout,
};
use crate::modules::encoded::TOKENS;
use crate::modules::graph::Supplies;
use crate::modules::head::{self, GENERATOR, Head, TokenPredictor};
use crate::nn::{Init, Loader, Policy, RowSources, Scope};
use crate::support::error::{Blame, bad_input, require};
use crate::support::hash;
use crate::support::progress::note;
use crate::support::wording::quoted;
use crate::task::prediction::{OutputKind, Targets};
use crate::{Registry, Result, Seed};

/// What a model is built for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// The task, with new tensors drawn from this seed.
    Task(Seed),
    /// Pre-training: any sentinel tokens after the vocabulary, no graph modules, and one head, named
    /// [`GENERATOR`].
    Pretraining { seed: Seed, sentinels: usize },
    /// The task, from a folder that holds every tensor.
    Saved,
}

/// A model's settings, sizes and tokenizer: enough to make its inputs, and to load it.
pub(crate) struct Blueprint {
    pub spec: ModelSpec,
    pub checkpoint: Checkpoint,
    pub info: BackboneInfo,
    pub inputs: Arc<InputBuilder>,
    pub(super) architecture: Box<dyn Architecture>,
    /// Present if the checkpoint is a model that docstruct trained.
    origin: Option<Origin>,
}

impl Blueprint {
    /// Reads the configuration and tokenizer of the recipe's checkpoint, or of `instead`.
    pub fn open(
        mut spec: ModelSpec,
        instead: Option<&CheckpointName>,
        registry: &Registry,
    ) -> Result<Rc<Self>> {
        let encoder = registry.encoders.build(&spec.encoder)?;
        let mut checkpoint =
            Checkpoint::open(instead.unwrap_or(encoder.checkpoint()), encoder.download_hint())?;
        let architecture = encoder.open(&checkpoint)?;
        checkpoint.tensor_names = architecture.tensor_names();
        let rows = architecture.vocab_size();
        let tokenizer = checkpoint.tokenizer(rows, architecture.pair_tokenizer())?;
        let origin = Origin::read(checkpoint.folder())?;
        let reads_added_tokens = origin.as_ref().is_none_or(|origin| origin.reads_added_tokens);
        let culprit = format!("the tokenizer of {}", checkpoint.name());
        let vocabulary = Vocabulary::new(tokenizer, reads_added_tokens).blame(&culprit)?;
        let mut info = architecture.info(&vocabulary)?;
        for (name, choice) in &spec.graph {
            let width = registry.graph_modules.build(choice)?.width();
            info.module_widths.extend(width.map(|width| (name.clone(), width)));
        }
        for summary in spec.heads.values_mut().filter(|it| it.output == OutputKind::Summary) {
            let inherited = origin.as_ref().map(Origin::summary_search).transpose()?.flatten();
            let own = || SearchSettings::of_checkpoint(&checkpoint, info.frame.is_causal());
            head::complete_search(&mut summary.head, inherited.map_or_else(own, Ok)?)?;
        }
        require_states(&spec, &encoder.states(), &info, registry).blame(checkpoint.name())?;
        let vocabulary = vocabulary.framed(info.frame.clone()).blame(&culprit)?;
        let tokens = vocabulary.size();
        require!(
            tokens <= rows,
            "{}: the tokenizer has {tokens} tokens, but the model only {rows}",
            checkpoint.name()
        );
        let inputs = Arc::new(spec.inputs(vocabulary, encoder.max_tokens(), registry)?);
        Ok(Rc::new(Self { spec, checkpoint, info, inputs, architecture, origin }))
    }

    /// A hash of the family's further files, if it has any.
    pub fn files_hash(&self) -> Result<Option<String>> {
        let files = self.architecture.files();
        (!files.is_empty()).then(|| hash::of_value(&files)).transpose()
    }

    /// How the backbone is pre-trained further.
    pub fn pretraining(&self) -> Result<Objective> {
        let frame = &self.info.frame;
        match (&frame.answer, self.info.mask_token) {
            (Some(answer), _) if answer.continues_input => Ok(Objective::NextToken),
            (Some(answer), _) if frame.suffix == [answer.end] => Ok(Objective::Spans),
            (_, Some(mask)) => Ok(Objective::MaskedTokens(mask)),
            _ => Err(bad_input!(
                "the encoder `{}` has no layer that predicts tokens for {}, so it cannot pre-train; set `pretrain = false`",
                self.spec.encoder.name,
                self.checkpoint.name()
            )),
        }
    }

    /// Whether the frozen weights differ from those that transformers loads for the checkpoint.
    pub(super) fn changes_checkpoint(&self) -> bool {
        self.info.conversion.is_some()
            || self.spec.encoder.shared.randomize.is_some()
            || self.checkpoint.is_adapter()
            || self.origin.as_ref().is_some_and(Origin::has_adapters)
    }

    /// How many of `targets` are longer than any output of their head.
    pub fn count_too_long(&self, targets: &[Targets], registry: &Registry) -> Result<usize> {
        let mut count = 0;
        for (name, HeadSpec { head, .. }) in &self.spec.heads {
            let (head, vocabulary) = (registry.heads.build(head)?, self.inputs.vocabulary());
            self.needs_decoder([(name.as_str(), &*head)])?;
            for target in targets.iter().filter_map(|targets| targets.get(name)) {
                count += usize::from(head.is_too_long(target, vocabulary, &self.info)?);
            }
        }
        Ok(count)
    }

    /// The number of parameters that infusion adds: a vector per structural token and per table
    /// row.
    pub fn infusion_parameters(&self) -> usize {
        let rows: usize = self.inputs.tables().map(|(_, rows)| rows).sum();
        (self.inputs.structural_tokens() + rows) * self.info.hidden as usize
    }

    pub fn build(
        self: &Rc<Self>,
        purpose: Purpose,
        device: Device,
        registry: &Registry,
    ) -> Result<Model> {
        self.spec.precision.warn_if_lacking(device);
        let mut heads = Vec::new();
        let (seed, sentinels) = match purpose {
            Purpose::Task(seed) => (Some(seed), 0),
            Purpose::Pretraining { seed, sentinels } => (Some(seed), sentinels),
            Purpose::Saved => (None, 0),
        };
        if let Purpose::Pretraining { .. } = purpose {
            let head = match self.pretraining()? {
                Objective::Spans => registry.heads.build_default(GENERATOR)?,
                _ => Box::new(TokenPredictor),
            };
            heads.push((GENERATOR, 1.0, head, &OutputKind::Text));
        } else {
            for (name, HeadSpec { head, output }) in &self.spec.heads {
                heads.push((name, head.shared.weight, registry.heads.build(head)?, output));
            }
        }

        let with_decoder = matches!(purpose, Purpose::Pretraining { .. })
            || self.needs_decoder(heads.iter().map(|(name, _, head, _)| (*name, &**head)))?;
        let (loader, mut notes) = self.loader(seed, with_decoder, device, registry)?;
        let root = loader.root();
        let frozen = self.spec.is_frozen();
        let (vocabulary, adapter) = (self.inputs.vocabulary(), self.spec.lora.clone());
        let first_new_token = (adapter.is_some() && seed.is_some())
            .then_some((vocabulary.size() - vocabulary.added().len()) as i64);
        let policy = Policy { frozen: frozen || adapter.is_some(), adapter, first_new_token };
        let tokens = vocabulary.size() + sentinels;
        let mut backbone = self.architecture.build(&root.with(policy), tokens, with_decoder)?;
        let table = |(signal, rows)| {
            let init = Init::Normal(self.info.embedding_std);
            root.at(INFUSION_PREFIX).at(signal).load_or_init(
                "weight",
                &[rows as i64, self.info.hidden],
                init,
            )
        };
        let tables = self.inputs.tables().map(table).collect::<Result<_>>()?;
        let graph = match purpose {
            Purpose::Pretraining { .. } => Vec::new(),
            _ => self.graph_modules(&root.at(GRAPH_PREFIX), device, registry)?,
        };
        let mut reads_every_token =
            heads.iter().any(|(_, _, head, _)| head.reads_every_token(&self.info));
        for choice in self.spec.graph.values() {
            reads_every_token |= registry.graph_modules.build(choice)?.reads_every_token();
        }
        let heads = heads.into_iter().map(|(name, weight, head, output)| {
            Ok((
                name.to_owned(),
                (weight, head.build(&root.at(HEADS_PREFIX).at(name), &self.info, output)?),
            ))
        });
        let heads = heads.collect::<Result<_>>()?;
        // Pre-training does not load the task's heads, so it would wrongly report them as unused.
        if let Purpose::Task(_) = purpose {
            let unused = Some(loader.unused()).filter(|names| !names.is_empty());
            notes.extend(
                unused.map(|names| format!("unused tensors of the checkpoint: {}", quoted(names))),
            );
            notes.iter().for_each(note);
        }
        let mut untrained = if seed.is_some() { self.new_tokens(registry)? } else { Vec::new() };
        untrained.extend(loader.drawn());
        let (parameters, new_tensors) = loader.finish();
        self.spec.lora.iter().try_for_each(|adapter| require_targets(adapter, &parameters))?;
        if frozen {
            // A frozen reader answers in plain text, unless a graph module teaches it the markers.
            let is_unused = |name: &str| graph.is_empty() && self.is_answer_marker(name);
            let random = untrained.iter().filter(|it| !is_task_parameter(it) && !is_unused(it));
            let random: Vec<_> = random.collect();
            require!(
                random.is_empty(),
                "{} has no weights for {}, which would stay random, as `encoder.learns` is \"nothing\"; set it to \"all\", or start from the `model` folder of a run that trained them",
                self.checkpoint.name(),
                quoted(random)
            );
            // The policy leaves tensors trainable that may be new, such as the `emb` tables.
            for (_, tensor) in parameters.all().iter().filter(|it| !is_task_parameter(&it.0)) {
                drop(tensor.set_requires_grad(false));
            }
            backbone = Box::new(WithoutDropout(backbone));
        }
        Ok(Model {
            blueprint: self.clone(),
            device,
            parameters,
            new_tensors,
            untrained,
            backbone,
            with_decoder,
            tables,
            graph,
            heads,
            top_evidence: None,
            fitted_threshold: Default::default(),
            reads_every_token,
            output_cache: None,
        })
    }

    fn is_answer_marker(&self, token: &str) -> bool {
        let vocabulary = self.inputs.vocabulary();
        let markers = AnswerMarkers::of(vocabulary).filter(|_| !self.spec.input.markers);
        markers
            .zip(vocabulary.added_id(token))
            .is_some_and(|(it, id)| id == it.answer || id == it.condition)
    }

    /// The structural tokens and markers that the checkpoint has no embeddings for.
    fn new_tokens(&self, registry: &Registry) -> Result<Vec<String>> {
        let mut added = self.inputs.vocabulary().added().to_vec();
        if let Some(origin) = self.origin.as_ref().filter(|_| !added.is_empty()) {
            let known = origin.added_tokens(&self.inputs, registry)?;
            added.retain(|token| !known.contains(token));
        }
        Ok(added)
    }

    /// Whether any of the named `heads` needs the decoder. Fails if the backbone cannot serve them.
    fn needs_decoder<'a>(
        &self,
        heads: impl IntoIterator<Item = (&'a str, &'a dyn Head)>,
    ) -> Result<bool> {
        let (frame, encoder) = (&self.info.frame, &self.spec.encoder.name);
        let mut users = heads.into_iter().filter(|(_, head)| head.needs_decoder(&self.info));
        let Some((name, head)) = users.next() else { return Ok(false) };
        require!(
            frame.answer.is_some(),
            "the head `{name}` needs a decoder, and the encoder `{encoder}` has none"
        );
        if frame.is_causal() {
            let reason = format!("the encoder `{encoder}` generates by continuing one sequence");
            require!(users.next().is_none(), "{reason}, so only one head can generate");
            require!(
                head.reads() == [TOKENS],
                "{reason}, so the head `{name}` can read only \"{TOKENS}\""
            );
            require!(
                self.spec.input.scope == InputScope::Document,
                "{reason}, so the head `{name}` needs `input.scope = \"document\"`"
            );
        }
        Ok(true)
    }

    /// Opens the weights. For a checkpoint that docstruct trained, also returns notes on the rows
    /// that this model adds or drops.
    fn loader(
        &self,
        seed: Option<Seed>,
        with_decoder: bool,
        device: Device,
        registry: &Registry,
    ) -> Result<(Loader, Vec<String>)> {
        let mut weights = self.checkpoint.weights()?;
        if let Some(origin) = &self.origin {
            self.checkpoint.intact(origin.verify_weights(self.checkpoint.folder()))?;
        }
        let names = &self.checkpoint.tensor_names;
        weights.expect_unused(|name| names.may_be_unused(name, with_decoder));
        if let (Some(origin), Some(_)) = (&self.origin, seed) {
            origin.merge_adapters(&mut weights)?;
        }
        self.architecture.adapt(&mut weights)?;
        let (rows, notes) = match (&self.origin, seed) {
            (Some(origin), Some(_)) => {
                origin.match_rows(&self.spec, &self.inputs, &mut weights, registry)?
            }
            _ => (RowSources::default(), Vec::new()),
        };
        if let (Some(randomize), Some(_)) = (self.spec.encoder.shared.randomize, seed) {
            randomize.apply(&mut weights, names);
        }
        let loader = Loader::new(weights, device, seed.map(|seed| seed.derive("parameters")));
        Ok((loader.with_rows(rows), notes))
    }

    fn graph_modules(
        &self,
        scope: &Scope,
        device: Device,
        registry: &Registry,
    ) -> Result<Vec<Module>> {
        let open = |folder: &PathBuf| -> Result<_> {
            let model =
                Self::of_folder(folder, registry)?.build(Purpose::Saved, device, registry)?;
            Ok(AuxiliaryModel(Box::new(move |document| {
                model.predict(document, &model.input(document, None)?)
            })))
        };
        let build = |(name, choice): (&String, _)| {
            let module = registry.graph_modules.build(choice)?;
            let auxiliary = self.spec.auxiliary_folders.get(name).map(open).transpose()?;
            let network = module
                .build(&scope.at(name), Supplies { backbone: &self.info, registry, auxiliary })?;
            Ok(Module { name: name.clone(), level: module.level(), network })
        };
        self.spec.graph.iter().map(build).collect()
    }
}
