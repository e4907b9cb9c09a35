//! The named states that the encoder and graph modules give, and heads read.

use anyhow::{Context, ensure};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::Result;
use crate::data::input::ModelInput;
use crate::nn::{Pass, indices};

/// The name of the encoder's output, a state per token.
pub const TOKENS: &str = "tokens";
/// The name of the encoder's output at each section's anchor.
pub const CONTEXTUAL: &str = "contextual";
pub(crate) const ENCODER_STATES: [&str; 2] = [TOKENS, CONTEXTUAL];

/// What a state has a row for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Each of [`ModelInput::ids`].
    Token,
    /// Each of [`ModelInput::nodes`].
    Node,
    /// Each of [`ModelInput::sections`].
    Section,
}

/// The named states of one example.
pub struct Encoded {
    states: IndexMap<String, (Level, Tensor)>,
}

impl Encoded {
    pub(crate) fn new(tokens: Tensor, input: &ModelInput, pass: &Pass) -> Result<Self> {
        let mut encoded = Self { states: IndexMap::new() };
        encoded.insert(TOKENS, Level::Token, tokens, input, pass)?;
        encoded.insert(
            CONTEXTUAL,
            Level::Section,
            encoded.per_section(TOKENS, input)?,
            input,
            pass,
        )?;
        Ok(encoded)
    }

    pub(crate) fn insert(
        &mut self,
        name: &str,
        level: Level,
        state: Tensor,
        input: &ModelInput,
        pass: &Pass,
    ) -> Result<()> {
        let rows = match level {
            Level::Token => input.ids.len(),
            Level::Node => input.nodes.len(),
            Level::Section => input.sections.len(),
        };
        let width =
            self.states.first().map_or(&state, |(_, (_, tokens))| tokens).size().last().copied();
        let shape = [rows as i64, width.unwrap_or_default()];
        ensure!(
            state.size() == shape,
            "state `{name}` has shape {:?}, not {shape:?}",
            state.size()
        );
        self.states.insert(name.to_owned(), (level, pass.share(state)));
        Ok(())
    }

    /// A state as fp32 `[rows, hidden]`; [`TOKENS`] has a row per token.
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        Ok(&self.entry(name)?.1)
    }

    /// A state as `[nodes, hidden]`: each node has its anchor token's row, its own, or its section's.
    pub fn per_node(&self, name: &str, input: &ModelInput) -> Result<Tensor> {
        let (level, state) = self.entry(name)?;
        Ok(match level {
            Level::Token => rows(state, input.nodes.iter().map(|span| span.tokens.start)),
            Level::Node => state.shallow_clone(),
            Level::Section => {
                let sections = input.sections.iter().enumerate();
                rows(
                    state,
                    sections.flat_map(|(index, section)| section.nodes.clone().map(move |_| index)),
                )
            }
        })
    }

    /// A state as `[sections, hidden]`: each has its anchor token's row, its first node's, or its own.
    pub fn per_section(&self, name: &str, input: &ModelInput) -> Result<Tensor> {
        let (level, state) = self.entry(name)?;
        Ok(match level {
            Level::Token => rows(state, input.sections.iter().map(|section| section.anchor)),
            Level::Node => rows(state, input.sections.iter().map(|section| section.nodes.start)),
            Level::Section => state.shallow_clone(),
        })
    }

    /// What a decoder attends to: the rows of all states that it `reads`, end to end. With
    /// `question_once`, only the first segment keeps the tokens before its context.
    pub(crate) fn memory(
        &self,
        reads: &Reads,
        question_once: bool,
        input: &ModelInput,
        pass: &Pass,
    ) -> Result<Tensor> {
        let part = |name: &String| {
            let (level, state) = self.entry(name)?;
            if *level != Level::Token || !question_once {
                return Ok(state.shallow_clone());
            }
            let flags = input.global_attention().into_iter().enumerate();
            let kept = flags
                .filter(|&(token, is_question)| token < input.segments[0].tokens || !is_question);
            Ok(rows(state, kept.map(|(token, _)| token)))
        };
        let parts = reads.names().iter().map(part).collect::<Result<Vec<_>>>()?;
        ensure!(
            parts.iter().any(|part| part.numel() > 0),
            "the decoder has nothing to read in a document without text"
        );
        Ok(pass.share(match &parts[..] {
            [only] => only.shallow_clone(),
            _ => Tensor::cat(&parts, 0),
        }))
    }

    pub(crate) fn level(&self, name: &str) -> Result<Level> {
        Ok(self.entry(name)?.0)
    }

    fn entry(&self, name: &str) -> Result<&(Level, Tensor)> {
        self.states.get(name).with_context(|| format!("the model has no state `{name}`"))
    }
}

fn rows(state: &Tensor, wanted: impl Iterator<Item = usize>) -> Tensor {
    state.index_select(0, &indices(wanted, state.device()))
}

/// States by name: "tokens", "contextual", or that of a graph module.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Reads(#[schemars(length(min = 1), extend("uniqueItems" = true))] Vec<String>);

impl Reads {
    pub fn only(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }
}

impl Default for Reads {
    fn default() -> Self {
        Self::only(TOKENS)
    }
}
