//! A model before its weights are loaded.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use tch::Device;

use super::origin::Origin;
use super::spec::{HeadSpec, INFUSION_PREFIX, ModelSpec};
use super::{GRAPH_PREFIX, HEADS_PREFIX, Model, Module};
use crate::data::input::{InputBuilder, Vocabulary};
use crate::modules::auxiliary::AuxiliaryModel;
use crate::modules::backbone::{
    Architecture, BackboneInfo, Checkpoint, CheckpointName, is_decoder_tensor,
};
use crate::modules::graph::Supplies;
use crate::modules::head::GENERATOR;
use crate::nn::{Init, Loader, RowSources, Scope};
use crate::support::error::{Blame, require};
use crate::support::progress::note;
use crate::support::wording::quoted;
use crate::task::prediction::{OutputKind, Targets};
use crate::{Registry, Result, Seed};

/// What a model is built for.
pub(crate) enum Purpose {
    /// The task, with new tensors drawn from this seed.
    Task(Seed),
    /// Denoising: sentinel tokens after the vocabulary, no graph modules, and a generator named [`GENERATOR`].
    Pretraining { seed: Seed, sentinels: usize },
    /// The task, from a folder that holds every tensor.
    Saved,
}

/// Knows a model's sizes and can make its inputs.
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
        spec: ModelSpec,
        instead: Option<&CheckpointName>,
        registry: &Registry,
    ) -> Result<Rc<Self>> {
        let encoder = registry.encoders.build(&spec.encoder)?;
        let checkpoint =
            Checkpoint::open(instead.unwrap_or(encoder.checkpoint()), encoder.other_route())?;
        let architecture = encoder.open(&checkpoint)?;
        let info = architecture.info();
        let tokenizer = checkpoint.tokenizer(info.token_rows)?;
        let origin = Origin::read(checkpoint.folder())?;
        let reads_added_tokens = origin.as_ref().is_none_or(|origin| origin.reads_added_tokens);
        let vocabulary = Vocabulary::new(tokenizer, info.special, reads_added_tokens)
            .blame(format_args!("the tokenizer of {}", checkpoint.name()))?;
        let (tokens, rows) = (vocabulary.size(), info.token_rows);
        require!(
            tokens <= rows,
            "{}: the tokenizer has {tokens} tokens, but the model only {rows}",
            checkpoint.name()
        );
        let inputs = Arc::new(spec.inputs(vocabulary, encoder.max_tokens(), registry)?);
        Ok(Rc::new(Self { spec, checkpoint, info, inputs, architecture, origin }))
    }

    /// How many of `targets` are longer than anything that their head can give.
    pub fn count_too_long(&self, targets: &[Targets], registry: &Registry) -> Result<usize> {
        let mut count = 0;
        for (name, HeadSpec { head, .. }) in &self.spec.heads {
            let (head, vocabulary) = (registry.heads.build(head)?, self.inputs.vocabulary());
            for target in targets.iter().filter_map(|targets| targets.get(name)) {
                count += usize::from(head.is_too_long(target, vocabulary, &self.info)?);
            }
        }
        Ok(count)
    }

    /// The parameters that infusion brings: a vector per structural token and per table row.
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
        if self.spec.precision == crate::nn::Precision::Bf16 {
            crate::nn::device::warn_if_bf16_is_emulated(device);
        }
        let mut heads = Vec::new();
        let (seed, sentinels) = match purpose {
            Purpose::Task(seed) => (Some(seed), 0),
            Purpose::Pretraining { seed, sentinels } => (Some(seed), sentinels),
            Purpose::Saved => (None, 0),
        };
        if let Purpose::Pretraining { .. } = purpose {
            heads.push((
                GENERATOR,
                1.0,
                registry.heads.build_default(GENERATOR)?,
                &OutputKind::Text,
            ));
        } else {
            for (name, HeadSpec { head, output }) in &self.spec.heads {
                heads.push((name, head.shared.weight, registry.heads.build(head)?, output));
            }
        }

        let with_decoder = heads.iter().any(|(_, _, head, _)| head.needs_decoder(&self.info));
        let (loader, mut notes) = self.loader(seed, with_decoder, device, registry)?;
        let root = loader.root();
        let backbone = self.architecture.build(
            &root,
            self.inputs.vocabulary().size() + sentinels,
            with_decoder,
        )?;
        let table = |(signal, rows)| {
            let init = Init::Normal(self.info.table_deviation);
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
        let heads = heads.into_iter().map(|(name, weight, head, output)| {
            Ok((
                name.to_owned(),
                (weight, head.build(&root.at(HEADS_PREFIX).at(name), &self.info, output)?),
            ))
        });
        let heads = heads.collect::<Result<_>>()?;
        // Pre-training leaves out the heads that the task's own stage then reads.
        if let Purpose::Task(_) = purpose {
            let unused = Some(loader.unused()).filter(|names| !names.is_empty());
            notes.extend(
                unused.map(|names| format!("unused tensors of the checkpoint: {}", quoted(names))),
            );
            notes.iter().for_each(note);
        }
        let (parameters, new_tensors) = loader.finish();
        Ok(Model {
            blueprint: self.clone(),
            device,
            parameters,
            new_tensors,
            backbone,
            tables,
            graph,
            heads,
            top_evidence: None,
        })
    }

    /// Opens the weights. Also returns what differs from the model that they were trained in.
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
        weights.expect_unused(|name| !with_decoder && is_decoder_tensor(name));
        self.architecture.adapt(&mut weights)?;
        let (rows, notes) = match (&self.origin, seed) {
            (Some(origin), Some(_)) => {
                origin.match_rows(&self.spec, &self.inputs, &mut weights, registry)?
            }
            _ => (RowSources::default(), Vec::new()),
        };
        if let (Some(randomize), Some(_)) = (self.spec.encoder.shared.randomize, seed) {
            randomize.apply(&mut weights);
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
