//! The stack of layers over whole inputs, and the output layer.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Context;
use itertools::Itertools;
use tch::Tensor;

use super::config::Config;
use super::decoding::Stepper;
use super::layer::{Layer, Stack};
use super::{HEAD, TABLE};
use crate::Result;
use crate::modules::backbone::embedding::TokenTable;
use crate::modules::backbone::{
    AttentionPattern, Backbone, Decoding, EncoderInput, EncoderOutput, Prompt,
};
use crate::nn::{Init, Linear, Pass, RmsNorm, Scope, embed_tokens};

pub(super) struct Network {
    stack: Stack,
    head: Option<Linear>,
}

impl Network {
    pub fn load(root: &Scope, config: &Config, tokens: usize, generates: bool) -> Result<Self> {
        let (keys, scope) = (&config.keys, root.at("model"));
        let (hidden, new_rows) = (keys.hidden_size, Init::Normal(keys.initializer_range));
        let rows = TokenTable { stored_rows: keys.vocab_size, hidden, tokens, new_rows };
        let table = rows.load(root, TABLE)?;
        let layer = |index| Layer::load(&scope.at("layers").at(index), keys, index).map(Rc::new);
        let head = || rows.load_head(root, HEAD, &table, keys.tie_word_embeddings);
        let head = generates.then(head).transpose()?.map(|weight| Linear::tied(weight, None));
        let stack = Stack {
            layers: (0..keys.num_hidden_layers).map(layer).try_collect()?,
            frequencies: config.rope.frequencies(keys.head_size()),
            final_norm: RmsNorm::load(&scope.at("norm"), hidden, keys.rms_norm_eps)?,
            table,
        };
        Ok(Self { stack, head })
    }

    fn head(&self) -> Result<&Linear> {
        self.head.as_ref().context("no head said that it needs the output layer")
    }
}

impl Backbone for Network {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        let rotation = Rc::new(self.stack.frequencies.at(&input.positions()));
        let kept = input.keeps_keys_and_values.then(|| Rc::new(RefCell::new(Vec::new())));
        let mut patterns = HashMap::new();
        let layers = self.stack.layers.iter().map(|layer| {
            let radius = layer.radius;
            let pattern =
                || Rc::new(AttentionPattern::causal(input, radius, layer.head_size, pass));
            let pattern = patterns.entry(radius).or_insert_with(pattern).clone();
            let (layer, rotation, kept) = (layer.clone(), rotation.clone(), kept.clone());
            move |pass: &Pass, states: &Tensor| {
                let [queries, shared @ ..] = layer.project(states, &rotation, pass);
                let [keys, values] =
                    shared.each_ref().map(|it| layer.for_each_head(&pass.cast(it)));
                kept.as_ref().inspect(|kept| kept.borrow_mut().push(shared));
                let mixed = pattern.attend(layer.attention, [&queries, &keys, &values], pass);
                layer.finish(states, &mixed, pass)
            }
        });
        let output = input
            .through(input.infuse(embed_tokens(&self.stack.table, &input.ids)), layers, pass)
            .normalized(|states| self.stack.final_norm.forward(states));
        EncoderOutput {
            keys_and_values: kept.map(|kept| kept.take()).unwrap_or_default(),
            ..output
        }
    }

    fn target_logits(&self, prompt: &Prompt, _: &Tensor, pass: &Pass) -> Result<Tensor> {
        Ok(self.head()?.logits(prompt.target_states.context("no target was appended")?, pass))
    }

    fn token_loss(&self, states: &Tensor, labels: &Tensor, pass: &Pass) -> Result<Tensor> {
        Ok(self.head()?.cross_entropy(states, labels, pass))
    }

    fn start<'a>(&'a self, prompt: &'a Prompt, pass: &'a Pass) -> Result<Box<dyn Decoding + 'a>> {
        Ok(Box::new(Stepper::new(&self.stack, self.head()?, prompt.keys_and_values, pass)?))
    }
}
