use std::collections::BTreeMap;

use anyhow::bail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::options::Options;
use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::component::is_default;
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::Reads;
use crate::nn::{Scope, indices};
use crate::support::error::bad_input;
use crate::support::wording::suggest;
use crate::task::prediction::{Output, OutputKind, Target};

/// Picks the label whose words the decoder is likeliest to write. It has no weights of its own, so
/// an instruction-tuned model classifies without training.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Verbalizer {
    /// What the model writes for each label, such as the letter of its option in `input.prompt`. The
    /// default is the label itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    words: BTreeMap<String, String>,
    /// The states that the decoder attends to, concatenated; by default "tokens".
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
}

impl Head for Verbalizer {
    fn gives(&self, kind: &OutputKind) -> bool {
        matches!(kind, OutputKind::Class(_))
    }

    fn reads(&self) -> Vec<String> {
        self.reads.names().to_vec()
    }

    fn needs_decoder(&self, _: &BackboneInfo) -> bool {
        true
    }

    fn build(
        &self,
        _: &Scope,
        backbone: &BackboneInfo,
        kind: &OutputKind,
    ) -> Result<Box<dyn HeadNetwork>> {
        let OutputKind::Class(labels) = kind else {
            bail!("a verbalizer cannot give {}", kind.describe())
        };
        if let Some(label) = self.words.keys().find(|label| !labels.contains(label)) {
            let help = suggest(label, labels);
            return Err(bad_input!(
                "the verbalizer has `words` for `{label}`, which is no label; {help}"
            ));
        }
        let words = labels.iter().map(|label| self.words.get(label).unwrap_or(label).clone());
        Ok(Box::new(Network {
            words: Options::new(words.collect(), "the verbalizer's `words`", backbone)?,
            reads: self.reads.of_hidden_width(backbone)?,
        }))
    }
}

struct Network {
    /// For each label.
    words: Options,
    reads: Reads,
}

impl Network {
    /// The log-probability of each label's words, `[1, labels]`.
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { input, encoded, pass, .. } = *context;
        let prompt = encoded.prompt(encoded.memory(&self.reads, false, input, pass)?);
        Ok(self.words.log_probabilities(context, &prompt)?.unsqueeze(0))
    }
}

impl HeadNetwork for Network {
    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let &Target::Class(label) = target else { bail!("a verbalizer cannot learn {target:?}") };
        let logits = self.logits(context)?;
        Ok(Some(logits.cross_entropy_for_logits(&indices([label], logits.device()))))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        Ok(Output::Class(self.logits(context)?.softmax(1, Kind::Float).squeeze_dim(0).try_into()?))
    }
}
