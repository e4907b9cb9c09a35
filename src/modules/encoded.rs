//! The named states that the backbone and graph modules give, and heads read.

use anyhow::{Context, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::backbone::{BackboneInfo, EncoderOutput, Prompt};
use super::level::Level;
use crate::Result;
use crate::data::input::{ModelInput, segment_rows};
use crate::nn::{Pass, indices};
use crate::support::error::require;

/// The name of the backbone's output, which has a row per token.
pub const TOKENS: &str = "tokens";
/// The name of the backbone's output at each section's anchor.
pub const CONTEXTUAL: &str = "contextual";
/// The states that every backbone gives.
pub(crate) const ENCODER_STATES: [&str; 2] = [TOKENS, CONTEXTUAL];

const ONLY_ANCHORS: &str = "the cache has the state `tokens` only at anchors; a head or graph \
                            module that reads other rows must say so in `reads_every_token`";

/// The named states of one example.
pub struct Encoded {
    states: IndexMap<String, (Level, Tensor)>,
    /// The sorted positions that the state `tokens` has rows for, if the cache kept only those.
    kept_tokens: Option<Vec<usize>>,
    /// These two are a causal model's part of a [`Prompt`].
    keys_and_values: Vec<[Tensor; 2]>,
    target_states: Option<Tensor>,
}

impl Encoded {
    /// Rows of `output` after the last token of `input` are those of an appended target.
    pub(crate) fn new(
        output: EncoderOutput,
        input: &ModelInput,
        backbone: &BackboneInfo,
        pass: &Pass,
    ) -> Result<Self> {
        let EncoderOutput { tokens, mut states, keys_and_values, kept_tokens, .. } = output;
        let length = input.ids.len() as i64;
        let has_target = backbone.frame.is_causal() && tokens.size()[0] > length;
        let target_states = has_target.then(|| tokens.slice(0, length, None, 1));
        let mut encoded =
            Self { states: IndexMap::new(), kept_tokens, keys_and_values, target_states };
        states.insert(TOKENS.to_owned(), (Level::Token, tokens));
        for name in backbone.states.keys().map(String::as_str).chain([TOKENS]) {
            let missing = || format!("the backbone does not give its state `{name}`");
            let (level, mut state) = states.swap_remove(name).with_context(missing)?;
            if has_target && level == Level::Token {
                state = state.f_narrow(0, 0, length)?;
            }
            encoded.insert(name, (level, state), input, backbone, pass)?;
        }
        let contextual = (Level::Section, encoded.per_section(TOKENS, input)?);
        encoded.insert(CONTEXTUAL, contextual, input, backbone, pass)?;
        Ok(encoded)
    }

    pub(crate) fn insert(
        &mut self,
        name: &str,
        (level, state): (Level, Tensor),
        input: &ModelInput,
        backbone: &BackboneInfo,
        pass: &Pass,
    ) -> Result<()> {
        let rows = self.kept(name).map_or(level.rows(input), |kept| kept.len() as i64);
        let (shape, expected) = (state.size(), [rows, backbone.width(name)]);
        ensure!(shape == expected, "state `{name}` has shape {shape:?}, not {expected:?}");
        let earlier = self.states.insert(name.to_owned(), (level, pass.share(state)));
        require!(earlier.is_none(), "the backbone gives a state `{name}`; rename the graph module");
        Ok(())
    }

    /// A state as fp32 `[rows, width]`, with rows as its [`Level`] says.
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        ensure!(self.kept(name).is_none(), ONLY_ANCHORS);
        Ok(&self.entry(name)?.1)
    }

    /// The rows of a state of tokens at these `positions`, as `[positions, width]`.
    pub fn at_tokens(
        &self,
        name: &str,
        positions: impl IntoIterator<Item = usize>,
    ) -> Result<Tensor> {
        let (state, positions) = (&self.entry(name)?.1, positions.into_iter());
        let Some(kept) = self.kept(name) else { return Ok(rows(state, positions)) };
        let found = positions.map(|position| kept.binary_search(&position).ok());
        Ok(rows(state, found.collect::<Option<Vec<_>>>().context(ONLY_ANCHORS)?.into_iter()))
    }

    /// A state as `[nodes, width]`. By the state's level, a node gets the row of its anchor token,
    /// its own row, or that of its section or segment.
    pub fn per_node(&self, name: &str, input: &ModelInput) -> Result<Tensor> {
        let (level, state) = self.entry(name)?;
        let anchors = input.nodes.iter().map(|span| span.anchor);
        Ok(match level {
            Level::Token => self.at_tokens(name, anchors)?,
            Level::Node => state.shallow_clone(),
            Level::Section => {
                let sections = input.sections.iter().enumerate();
                rows(state, sections.flat_map(|(index, it)| it.nodes.clone().map(move |_| index)))
            }
            Level::Segment => rows(state, segments_of(anchors, input)),
        })
    }

    /// A state as `[sections, width]`. By the state's level, a section gets the row of its anchor
    /// token or of its first node, its own row, or that of its anchor's segment.
    pub fn per_section(&self, name: &str, input: &ModelInput) -> Result<Tensor> {
        let (level, state) = self.entry(name)?;
        let anchors = input.sections.iter().map(|section| section.anchor);
        Ok(match level {
            Level::Token => self.at_tokens(name, anchors)?,
            Level::Node => rows(state, input.sections.iter().map(|section| section.nodes.start)),
            Level::Section => state.shallow_clone(),
            Level::Segment => rows(state, segments_of(anchors, input)),
        })
    }

    /// What the backbone needs to generate for this example. A decoder will attend to `memory`
    /// `[rows, hidden]`, which must be a state from [`Self::get`] or come from [`Pass::share`].
    pub fn prompt(&self, memory: Tensor) -> Prompt<'_> {
        let Self { keys_and_values, target_states, .. } = self;
        Prompt { memory, keys_and_values, target_states: target_states.as_ref() }
    }

    /// What a decoder attends to: the concatenated rows of all states that it `reads`. With
    /// `question_once`, only the first segment keeps its global tokens, which hold the question.
    pub(crate) fn memory(
        &self,
        reads: &Reads,
        question_once: bool,
        input: &ModelInput,
        pass: &Pass,
    ) -> Result<Tensor> {
        let part = |name: &String| {
            let state = self.get(name)?;
            if self.level(name)? != Level::Token || !question_once {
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

    fn kept(&self, name: &str) -> Option<&[usize]> {
        self.kept_tokens.as_deref().filter(|_| name == TOKENS)
    }

    fn entry(&self, name: &str) -> Result<&(Level, Tensor)> {
        self.states.get(name).with_context(|| format!("the model has no state `{name}`"))
    }
}

fn rows(state: &Tensor, wanted: impl Iterator<Item = usize>) -> Tensor {
    state.index_select(0, &indices(wanted, state.device()))
}

/// The index of the segment that each of `tokens` lies in.
fn segments_of(
    tokens: impl Iterator<Item = usize>,
    input: &ModelInput,
) -> impl Iterator<Item = usize> {
    let ends = segment_rows(&input.segments).map(|rows| rows.end as usize).collect_vec();
    tokens.map(move |token| ends.partition_point(|&end| end <= token))
}

/// States by name: "tokens", "contextual", or that of a graph module.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Reads(#[schemars(length(min = 1), extend("uniqueItems" = true))] Vec<String>);

impl Reads {
    pub fn only(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    pub fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|&name| name.to_owned()).collect())
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// The width of the states when they are concatenated side by side.
    pub fn width(&self, backbone: &BackboneInfo) -> i64 {
        self.0.iter().map(|name| backbone.width(name)).sum()
    }

    /// The states side by side, `[nodes, width]`.
    pub fn per_node(&self, encoded: &Encoded, input: &ModelInput) -> Result<Tensor> {
        let states: Vec<_> = self.0.iter().map(|it| encoded.per_node(it, input)).try_collect()?;
        Ok(Tensor::cat(&states, 1))
    }

    /// The same states, for a reader that sums or stacks them and so needs the backbone's width.
    pub fn of_hidden_width(&self, backbone: &BackboneInfo) -> Result<Self> {
        for name in &self.0 {
            let (width, hidden) = (backbone.width(name), backbone.hidden);
            require!(
                width == hidden,
                "the state `{name}` has width {width}, but a decoder or graph attention reads only states of width {hidden}"
            );
        }
        Ok(self.clone())
    }
}

impl Default for Reads {
    fn default() -> Self {
        Self::only(TOKENS)
    }
}
