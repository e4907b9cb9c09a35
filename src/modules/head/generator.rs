use std::cell::Cell;

use anyhow::{Context, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::options::Options;
use super::{Head, HeadContext, HeadNetwork, answers, yes_no};
use crate::Result;
use crate::component::is_default;
use crate::data::dataset::Answer;
use crate::data::input::{AnswerFrame, Vocabulary};
use crate::modules::backbone::generation::{Search, Sequence};
use crate::modules::backbone::{BackboneInfo, Prompt, SearchSettings};
use crate::modules::encoded::Reads;
use crate::nn::{Scope, indices};
use crate::support::progress::note;
use crate::task::prediction::{NO_ANSWER, Output, OutputKind, Target, declines};

/// Writes text with the backbone's decoder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Generator {
    #[serde(flatten)]
    search: SearchSettings,
    /// The states that the decoder attends to, concatenated; by default "tokens".
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
    /// Where each segment repeats the question, shows the decoder only the first copy.
    #[serde(default, skip_serializing_if = "is_default")]
    question_once: bool,
    /// The only answers to an English yes-no question, as in `["yes", "no"]`.
    #[serde(default, skip_serializing_if = "is_default")]
    yes_no: Vec<String>,
    /// Gives no answer exactly if the probability of writing "unanswerable" is above this. Unset,
    /// that word competes with the answers.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 1))]
    decline_above: Option<f64>,
}

impl Generator {
    fn search_within(&self, backbone: &BackboneInfo) -> Search {
        let limit = backbone.max_target_tokens.unwrap_or(usize::MAX);
        let search = self.search.search();
        Search { max_tokens: search.max_tokens.min(limit), ..search }
    }
}

fn answer_frame(backbone: &BackboneInfo) -> Result<&AnswerFrame> {
    backbone.frame.answer.as_ref().context("the backbone cannot generate")
}

/// What the decoder writes for `target` before its end token, or `None` if `target` is not text.
fn target_ids(
    target: &Target,
    vocabulary: &Vocabulary,
    frame: &AnswerFrame,
) -> Result<Option<Vec<u32>>> {
    let text = match target {
        Target::Text(text) => vocabulary.encode_target(text)?,
        Target::Answers(list) => answers::encode(list, vocabulary)?,
        _ => return Ok(None),
    };
    Ok(Some(frame.start.into_iter().chain(text).collect()))
}

impl Head for Generator {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Text | OutputKind::Answers | OutputKind::Summary)
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn needs_decoder(&self, _: &BackboneInfo) -> bool {
        true
    }

    fn is_too_long(
        &self,
        target: &Target,
        vocabulary: &Vocabulary,
        backbone: &BackboneInfo,
    ) -> Result<bool> {
        // The decoder's start token and the end token count too.
        let most = self.search_within(backbone).max_tokens;
        Ok(target_ids(target, vocabulary, answer_frame(backbone)?)?
            .is_some_and(|ids| ids.len() + 2 > most))
    }

    fn build(
        &self,
        _: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        let options = || Options::new(self.yes_no.clone(), "the generator's `yes_no`", backbone);
        let refusal = || Options::new(vec![NO_ANSWER.to_owned()], "`decline_above`", backbone);
        let declining = |bound| refusal().map(|refusal| (refusal, bound));
        Ok(Box::new(Network {
            yes_no: (!self.yes_no.is_empty()).then(options).transpose()?,
            declining: self.decline_above.map(declining).transpose()?,
            search: self.search_within(backbone),
            frame: answer_frame(backbone)?.clone(),
            max_target_tokens: backbone.max_target_tokens.unwrap_or(usize::MAX),
            reads: self.reads.of_hidden_width(backbone)?,
            question_once: self.question_once,
            gives_answers: *kind == OutputKind::Answers,
            has_cut: Cell::new(false),
        }))
    }
}

struct Network {
    search: Search,
    frame: AnswerFrame,
    max_target_tokens: usize,
    reads: Reads,
    question_once: bool,
    yes_no: Option<Options>,
    /// The word for no answer, and the probability above which it is given.
    declining: Option<(Options, f64)>,
    gives_answers: bool,
    /// Whether the user has been told that long targets are truncated.
    has_cut: Cell<bool>,
}

impl Network {
    fn prompt<'a>(&self, context: &HeadContext<'a>) -> Result<Prompt<'a>> {
        let HeadContext { encoded, input, pass, .. } = *context;
        Ok(encoded.prompt(encoded.memory(&self.reads, self.question_once, input, pass)?))
    }

    fn write(
        &self,
        search: Search,
        context: &HeadContext,
        prompt: &Prompt,
    ) -> Result<(Sequence, Vec<Answer>)> {
        let best = search.run(context.backbone, prompt, &self.frame, context.pass)?;
        let answers = match self.gives_answers {
            true => answers::decode(&best.ids, context.vocabulary)?,
            false => vec![Answer::new(context.vocabulary.decode(&best.ids)?)],
        };
        Ok((best, answers))
    }

    /// The tokens that the decoder should write for `target`, the end token included.
    fn labels(&self, target: &Target, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        let framed = |ids: Vec<u32>, limit: usize| {
            if ids.len() >= limit && !self.has_cut.replace(true) {
                note(format!(
                    "a target of {} tokens is cut to the generator's {limit}, and so are any further long ones",
                    ids.len() + 1
                ));
            }
            ids.into_iter().take(limit - 1).chain([self.frame.end]).collect()
        };
        Ok(match (target, target_ids(target, vocabulary, &self.frame)?) {
            (Target::Tokens(ids), _) => ids.clone(),
            (Target::Answers(_), Some(ids)) => framed(ids, self.search.max_tokens),
            (_, Some(ids)) => framed(ids, self.max_target_tokens),
            (other, None) => bail!("a generator cannot learn {other:?}"),
        })
    }
}

impl HeadNetwork for Network {
    fn decoder_inputs(&self, target: &Target, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        Ok(self.frame.decoder_inputs(&self.labels(target, vocabulary)?))
    }

    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let (labels, prompt) = (self.labels(target, context.vocabulary)?, self.prompt(context)?);
        let [inputs, labels] = [self.frame.decoder_inputs(&labels), labels]
            .map(|ids| indices(ids, prompt.memory.device()));
        let logits = context.backbone.target_logits(&prompt, &inputs, context.pass)?;
        Ok(Some(logits.cross_entropy_for_logits(&labels)))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        Ok(self.predict_with_cut(context)?.0)
    }

    /// Plain text comes as one [`Answer`] too, which carries the score. Answers that were generated
    /// together all have the score of their whole sequence.
    fn predict_with_cut(&self, context: &HeadContext) -> Result<(Output, bool)> {
        let (prompt, mut search) = (self.prompt(context)?, self.search);
        let (mut best, mut answers) = self.write(search, context, &prompt)?;
        if let Some((refusal, bound)) = &self.declining {
            let is_refusal = answers.iter().all(|answer| declines(&answer.text));
            // A word that is likelier than not is also the one that the search finds.
            let may_decline = is_refusal || *bound < 0.5;
            let log =
                may_decline.then(|| refusal.log_probabilities(context, &prompt)).transpose()?;
            if log.is_some_and(|log| log.double_value(&[0]).exp() > *bound) {
                let none = (!self.gives_answers).then(|| Answer::new(NO_ANSWER));
                return Ok((Output::Answers(none.into_iter().collect()), false));
            }
            if is_refusal {
                let place = usize::from(self.frame.start.is_some());
                search.banned = best.ids.get(place).map(|&id| (place, id));
                (best, answers) = self.write(search, context, &prompt)?;
            }
        }
        if let Some(options) = &self.yes_no
            && let Some(answer) = yes_no::instead_of(&answers, options, context, &prompt)?
        {
            return Ok((Output::Answers(vec![answer]), false));
        }
        answers.iter_mut().for_each(|answer| answer.score = Some(best.score()));
        Ok((Output::Answers(answers), self.search.has_cut(&best, &self.frame)))
    }
}
