//! What needs a gradient in the encoder cannot be combined with a frozen or a quantised one.

use super::{Finder, path};
use crate::Result;
use crate::model::is_model_folder;
use crate::modules::backbone::Learns;
use crate::nn::Precision;

const FROZEN: &str = "`encoder.learns` is \"nothing\"";

impl Finder<'_> {
    pub(super) fn quantised_encoder(&mut self) {
        let settings = self.settings;
        let learns =
            settings.encoder.as_ref().is_some_and(|it| it.shared.learns != Learns::Nothing);
        let mut tasks = settings.tasks.iter().map(|(name, task)| (name, &task.shared));
        let trained = tasks.find(|(_, task)| task.train.is_some() || task.pretrain.is_some());
        if let (Precision::Int8, true, Some((name, _))) =
            (settings.runtime.precision, learns, trained)
        {
            let message = format!("int8 has no gradients, but task `{name}` trains the encoder");
            let help =
                "set `encoder.learns = \"nothing\"`, or train with `runtime.precision = \"auto\"`";
            self.add(path(&[], &["runtime", "precision"]), message, help);
        }
    }

    pub(super) fn unused_lora(&mut self) {
        let learns = self.settings.encoder.as_ref().map(|it| it.shared.learns);
        if self.settings.lora.is_some() && learns != Some(Learns::Lora) {
            let message = "`[lora]` has no effect, as `encoder.learns` is not \"lora\"".to_owned();
            let help = "set `encoder.learns = \"lora\"`, or `lora = false`";
            self.add(path(&[], &["lora"]), message, help).relies_on.push(path(&[], &["encoder"]));
        }
    }

    pub(super) fn frozen_encoder(&mut self) -> Result<()> {
        let (settings, registry) = (self.settings, self.registry);
        let frozen = settings.encoder.as_ref().filter(|it| it.shared.learns == Learns::Nothing);
        let Some(encoder) = frozen else { return Ok(()) };
        let mut new_embeddings = Vec::new();
        for (pathway, signals) in [("emb", &settings.infusion.emb), ("tok", &settings.infusion.tok)]
        {
            if !signals.is_empty() {
                new_embeddings.push(path(&[], &["infusion", pathway]));
            }
        }
        for (name, task) in &settings.tasks {
            let at = path(&[], &["tasks", name]);
            let reason = format!("{FROZEN}, so task `{name}` cannot change the encoder");
            self.unused(&at, &[("pretrain", task.shared.pretrain.is_some())], &reason);
            if settings.input_for(Some(task), registry)?.markers {
                let table = if task.shared.input.contains("markers") { &at[..] } else { &[] };
                new_embeddings.push(path(table, &["input", "markers"]));
            }
        }
        // Loading the model shows whether an earlier run has trained these very embeddings.
        if registry.encoders.build(encoder)?.checkpoint().folder().is_some_and(is_model_folder) {
            return Ok(());
        }
        new_embeddings.dedup();
        for at in new_embeddings {
            let message =
                format!("`{}` adds embeddings that would stay random, as {FROZEN}", at.join("."));
            let help = "remove it, set `encoder.learns = \"all\"`, or give the `model` folder of a run that trained them as `encoder.checkpoint`";
            self.add(at, message, help).relies_on.push(path(&[], &["encoder", "checkpoint"]));
        }
        Ok(())
    }
}
