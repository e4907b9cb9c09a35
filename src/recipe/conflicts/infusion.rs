//! Signals and prompts that cannot work where a recipe puts them.

use super::{Finder, KeyPath, path};
use crate::Result;
use crate::data::input::{InputSettings, Template};

impl Finder<'_> {
    pub(super) fn infusion(&mut self, input: &InputSettings) -> Result<()> {
        let infusion = &self.settings.infusion;
        let pathways = [("emb", &infusion.emb), ("tok", &infusion.tok), ("text", &infusion.text)];
        for (pathway, choices) in pathways {
            for (index, choice) in choices.iter().enumerate() {
                let at = path(&[], &["infusion", pathway, &index.to_string()]);
                let name = choice.own_name();
                if let Some(earlier) = choices[..index].iter().find(|it| it.own_name() == name) {
                    let help = if earlier.name == choice.name && earlier.own == choice.own {
                        "remove one"
                    } else {
                        "remove one, or give each a `name` of its own"
                    };
                    self.add(at.clone(), format!("signal `{name}` is listed twice"), help);
                }
                let is_allowed = |it: char| it.is_alphanumeric() || "-_".contains(it);
                let is_unfit = |it: &String| it.is_empty() || !it.chars().all(is_allowed);
                if choice.shared.alias.as_ref().is_some_and(is_unfit) {
                    let message = format!("`{name}` cannot name a signal");
                    self.add(path(&at, &["name"]), message, "use letters, digits and `-`");
                }
                // `type` has no labels if no node type is read, and then labels no node either.
                let labels = self.registry.signals.build(choice)?.labels(input);
                if pathway != "text" && labels.is_empty() && choice.name != "type" {
                    let message = format!(
                        "signal `{name}` has only words, but `{pathway}` needs a fixed set of labels"
                    );
                    let list = if choice.name == "field" { "list its `labels`, or " } else { "" };
                    self.add(at, message, format!("{list}move it to `infusion.text`"));
                }
            }
        }
        if infusion.control.is_some() {
            self.control();
        }
        Ok(())
    }

    fn control(&mut self) {
        let (settings, at) = (self.settings, path(&[], &["infusion", "control"]));
        let has = |kind: &str| settings.graph.values().any(|module| module.name == kind);
        let (message, help) = if has("sections") {
            (
                "the graph module `sections` keeps the true tree under `infusion.control`",
                "remove the module, or compare with `sdhg-flat`",
            )
        } else if settings.infusion.signals().next().is_none() && !has("tree") {
            (
                "there is nothing to shuffle: the recipe has no signal and no graph module `tree`",
                "add one; for a selector, write `select.set = [\"infusion.control=shuffled\"]`",
            )
        } else {
            return;
        };
        self.add(at, message.to_owned(), help).relies_on =
            vec![path(&[], &["infusion"]), path(&[], &["graph"])];
    }

    pub(super) fn prompt(&mut self, input: &InputSettings, at: KeyPath) {
        let Some(prompt) = &input.prompt else { return };
        if let Err(error) = Template::parse(prompt) {
            let help = "write a prompt such as \"{document} Question: {question}\"";
            self.add(at.clone(), error.to_string(), help);
        }
        if input.markers {
            let message = "a prompt and `markers` are two ways to lay out the input".to_owned();
            self.add(at, message, "set one of them to `false`");
        }
    }
}
