//! The project that `docstruct init` writes.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::schema;
use crate::support::error::require;
use crate::support::{bundled, files};
use crate::{Registry, Result};

/// The schema file that the first line of the starter recipe refers to.
const SCHEMA_FILE: &str = "recipe.schema.json";
const SHIPPED_SCHEMA: &str = "../../schemas/recipe.json";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Starter {
    QuestionAnswering,
    EvidenceSelection,
    Classification,
    MultiLabel,
    NodeClassification,
    Regression,
    Summarization,
}

type Texts = IndexMap<PathBuf, String>;

fn texts_under(folder: &str) -> Texts {
    bundled::texts_under(folder).map(|(path, text)| (path.to_owned(), text.to_owned())).collect()
}

impl Starter {
    /// The project's files, by their paths within it.
    fn texts(self) -> Result<Texts> {
        let (mut texts, name, mut seed, mut control) =
            (texts_under("starter"), self.name(), 42, "baseline");
        let mut asked = "documents/vacuum.md";
        let task = match self {
            Self::QuestionAnswering => return Ok(texts),
            Self::EvidenceSelection => {
                (seed, control) = (1, "shuffled");
                asked = r#"documents/vacuum.md --question "How long is the warranty?""#;
                "evidence"
            }
            Self::NodeClassification => {
                texts.extend(texts_under("starter-tasks/nodes"));
                "roles"
            }
            _ => {
                let (task, key, written) = match self {
                    Self::Classification => ("topics", "label", "label"),
                    Self::MultiLabel => ("topics", "labels", "label"),
                    Self::Regression => ("urgency", "value", "value"),
                    _ => ("summaries", "summary", "summary"),
                };
                (texts, asked) = (letters(key, written)?, "--questions test.jsonl");
                task
            }
        };
        let own = texts_under("starter-tasks");
        let readme = own[Path::new("README.md")].replace("CONTROL", control);
        let arguments = format!("runs/recipe/{task}/seed-{seed}/model {asked}");
        texts.insert("README.md".into(), readme.replace("MODEL DOCUMENT", &arguments));
        texts.insert("recipe.toml".into(), own[Path::new(&format!("{name}.toml"))].clone());
        Ok(texts)
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

/// The sample letters, with only the gold under `key`, which is `written` under that name.
fn letters(key: &str, written: &str) -> Result<Texts> {
    let line = |text: &str| -> Result<_> {
        let letter: Value = serde_json::from_str(text)?;
        Ok(format!("{}\n", json!({ "text": letter["text"], written: letter[key] })))
    };
    let files = texts_under("starter-tasks/letters").into_iter();
    files.map(|(path, text)| Ok((path, text.lines().map(line).collect::<Result<_>>()?))).collect()
}

pub(crate) fn write(starter: Starter, folder: &Path, registry: &Registry) -> Result<()> {
    let placed = |(path, text): (PathBuf, String)| {
        (folder.join(path), text.replace(SHIPPED_SCHEMA, &format!("./{SCHEMA_FILE}")))
    };
    let mut contents: Vec<_> = starter.texts()?.into_iter().map(placed).collect();
    // This binary's own schema, which has its plugins' settings too.
    contents.push((
        folder.join(SCHEMA_FILE),
        serde_json::to_string_pretty(&schema::generate(registry))? + "\n",
    ));
    // An `init` that was stopped has left some of the files, and the same command adds the others.
    let is_written =
        |(path, text): &(PathBuf, String)| files::start_of(path, text.len() + 1) == text.as_bytes();
    if !contents.iter().all(is_written) {
        contents.retain(|file| !is_written(file));
    }
    for (path, _) in &contents {
        require!(
            path.symlink_metadata().is_err(),
            "{} is there already; name a new folder, as in `docstruct init my-project`",
            path.display()
        );
    }
    files::create_folder(folder)?;
    contents.iter().try_for_each(|(path, text)| files::write_text(path, text))
}
