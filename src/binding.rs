//! What the Python package needs besides the public API. It may change in any release.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;
use tch::Tensor;

use crate::data::dataset::Split;
use crate::document::Document;
use crate::experiment::report;
use crate::inference::catch_panic;
use crate::model::{self, Form};
use crate::recipe::layers::Layers;
use crate::recipe::sources::Sources;
use crate::support::error::{Blame, bad_input, require};
pub use crate::support::ranks::Rank;
use crate::support::{cache, files, hash, secrets, terminal, wording};
pub use crate::train::collectives::Collectives;
use crate::{Overrides, Predictor, Registry, Result, cli};

/// A failure in the command line's words.
pub struct Failure {
    /// The cause, and any remedy.
    pub message: String,
    /// Whether the caller's input is at fault.
    pub is_bad_input: bool,
}

/// Calls `work`, in which a panic is a failure like any other.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> std::result::Result<T, Failure> {
    catch_panic(work).map_err(|error| {
        let (message, code) = cli::failure::describe(&error);
        let message = secrets::redact_message(&terminal::printable(&message));
        Failure { message, is_bad_input: code == 2 }
    })
}

/// The command line as one of several ranks. Returns the exit code.
pub fn main(arguments: Vec<OsString>, transport: Rc<dyn Collectives>, registry: &Registry) -> u8 {
    cli::main_with(arguments, Some(transport), registry)
}

/// The `--set` that gives `key` this value.
pub fn setting(key: &str, value: &Value) -> Result<String> {
    Ok(format!("{key}={}", toml::Value::try_from(value).blame(key)?))
}

/// The `--set`s that give a task the JSON lines of these `splits`. They are stored in the cache,
/// where later commands find a run's data. Without `tasks`, the recipe must have just one.
pub fn settings_for_data(
    recipe: &Path,
    overrides: &Overrides,
    tasks: &[String],
    splits: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let names = Split::ALL.map(|split| split.to_string());
    for name in splits.keys().filter(|&name| name != "validation") {
        require!(
            names.contains(name),
            "`data` has no split `{name}`; {}",
            wording::suggest(name, &names)
        );
    }
    let mut tasks = tasks.to_vec();
    if tasks.is_empty() {
        let (layers, _) = Layers::read(recipe, overrides, &mut Sources::default())?;
        let tree = layers.resolve(&overrides.profiles);
        let all = tree.get("tasks").and_then(|it| it.as_table()).into_iter().flatten();
        tasks.extend(all.filter(|(_, task)| !task.is_false()).map(|(name, _)| name.clone()));
    }
    let task = tasks.iter().at_most_one().map_err(|_| {
        bad_input!("`data` is for one task; choose among {} with `task`", wording::quoted(&tasks))
    })?;
    // Loading the recipe says why it has no task.
    let Some(task) = task else { return Ok(Vec::new()) };
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    let key = hash::of_value(&(unsafe { libc::geteuid() }, splits))?;
    let folder = cache::data_folder(&format!("rows-{}", hash::short(&key)), |folder| {
        // The rows may be private, wherever the cache is.
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        splits
            .iter()
            .try_for_each(|(name, it)| files::write_text(&folder.join(format!("{name}.jsonl")), it))
    })?;
    let key = |name| format!("tasks.{task}.data.{name}");
    let path = folder.to_string_lossy().into();
    Ok(vec![setting(&key("type"), &"jsonl".into())?, setting(&key("path"), &path)?])
}

/// A row for each finished run below `folders`, each split and each metric.
pub fn results(folders: &[PathBuf]) -> Result<Vec<Value>> {
    report::rows(folders)
}

/// What the model reads of a document.
pub fn input(model: &Predictor, document: &Arc<Document>, question: Option<&str>) -> Result<Value> {
    model.with_input(document, question, |model, document, it| model.described_input(document, it))
}

/// The tensors that `encode` writes, and the node in each of their rows.
pub fn states(
    model: &Predictor,
    document: &Arc<Document>,
    question: Option<&str>,
) -> Result<(Vec<(String, Tensor)>, Value)> {
    model.with_input(document, question, |model, document, input| {
        let (tensors, mut nodes) = model.described_states(document, input);
        nodes["cut"] = input.cut.tokens.into();
        (tensors, nodes)
    })
}

/// Writes a saved model for `to_torch`.
pub fn export_module(model: &Path, out: &Path, registry: &Registry) -> Result<()> {
    model::export(model, out, Form::Module, registry).map(drop)
}
