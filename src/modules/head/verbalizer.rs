use std::collections::BTreeMap;

use anyhow::bail;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::options::Options;
use super::{Head, HeadContext, HeadNetwork};
use crate::Result;
use crate::component::is_default;
use crate::data::input::Vocabulary;
use crate::modules::backbone::BackboneInfo;
use crate::modules::encoded::Reads;
use crate::nn::{Init, Scope, indices};
use crate::support::error::bad_input;
use crate::support::wording::suggest;
use crate::task::prediction::{Output, OutputKind, Target};

/// Picks the label whose words the decoder is likeliest to write. An instruction-tuned model
/// classifies with it without training.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Verbalizer {
    /// What the model writes for each label, such as the letter of its option in `input.prompt`. The
    /// default is the label itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    words: BTreeMap<String, String>,
    /// The states that the decoder attends to, concatenated; by default "tokens".
    #[serde(default, skip_serializing_if = "is_default")]
    reads: Reads,
    /// Learns an affine correction of the labels' log-probabilities, which starts at zero. It removes
    /// a model's preference for some words, even if the model is frozen.
    #[serde(default, skip_serializing_if = "is_default")]
    calibrate: bool,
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
        scope: &Scope,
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
        let count = labels.len() as i64;
        let zeros = |name, shape: &[i64]| scope.load_or_init(name, shape, Init::Constant(0.0));
        let calibration = || -> Result<_> {
            Ok([
                zeros("calibration.weight", &[count, count])?,
                zeros("calibration.bias", &[count])?,
            ])
        };
        Ok(Box::new(Network {
            calibration: self.calibrate.then(calibration).transpose()?,
            words: Options::new(words.collect(), "the verbalizer's `words`", backbone)?,
            reads: self.reads.of_hidden_width(backbone)?,
        }))
    }
}

struct Network {
    /// For each label.
    words: Options,
    reads: Reads,
    /// The matrix `[labels, labels]` and the bias.
    calibration: Option<[Tensor; 2]>,
}

impl Network {
    /// The log-probability of each label's words, `[1, labels]`.
    fn logits(&self, context: &HeadContext) -> Result<Tensor> {
        let HeadContext { input, encoded, pass, .. } = *context;
        let prompt = encoded.prompt(encoded.memory(&self.reads, false, input, pass)?);
        let logits = self.words.log_probabilities(context, &prompt)?.unsqueeze(0);
        let Some([weight, bias]) = &self.calibration else { return Ok(logits) };
        let centred = &logits - logits.mean_dim(1, true, None);
        Ok(centred.linear(weight, Some(bias)) + logits)
    }
}

impl HeadNetwork for Network {
    fn decoder_inputs(&self, _: &Target, vocabulary: &Vocabulary) -> Result<Vec<u32>> {
        self.words.shared_inputs(vocabulary)
    }

    fn loss(&self, context: &HeadContext, target: &Target) -> Result<Option<Tensor>> {
        let &Target::Class(label) = target else { bail!("a verbalizer cannot learn {target:?}") };
        let logits = self.logits(context)?;
        Ok(Some(logits.cross_entropy_for_logits(&indices([label], logits.device()))))
    }

    fn predict(&self, context: &HeadContext) -> Result<Output> {
        Ok(Output::Class(self.logits(context)?.softmax(1, Kind::Float).squeeze_dim(0).try_into()?))
    }
}
