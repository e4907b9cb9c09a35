//! Model folders get shared, so they store only the last component of each local path.

use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::data::dataset::Location;
use crate::support::{files, secrets};

/// A run's resolved recipe, which lies beside its `model/` folder and has the full paths.
pub(crate) const RECIPE_FILE: &str = "recipe.toml";

/// The keys whose strings are paths. Other strings, such as labels, may also start with a slash.
const PATH_KEYS: [&str; 4] = ["checkpoint", "path", "model", "recipe"];
/// The key whose strings are assignments as `--set` takes them.
const SET_KEY: &str = "set";

/// `settings` without absolute paths, and without the secrets of URLs.
pub(super) fn shortened(settings: Value) -> Value {
    let mut settings = secrets::redact_json(settings);
    shorten(&mut settings, "");
    settings
}

fn shorten(value: &mut Value, key: &str) {
    static ASSIGNED_FOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([=\s'"\[,])/[^'",]*/"#).expect("a valid pattern"));
    match value {
        Value::Object(table) => table.iter_mut().for_each(|(key, inner)| shorten(inner, key)),
        Value::Array(items) => items.iter_mut().for_each(|item| shorten(item, key)),
        Value::String(text) if PATH_KEYS.contains(&key) && Path::new(text).is_absolute() => {
            *text = short_form(Path::new(text));
        }
        Value::String(text) if key == SET_KEY => {
            let short = format!("${{1}}{}", Location::SHORTENED);
            *text = ASSIGNED_FOLDER.replace_all(text, short).into_owned();
        }
        _ => {}
    }
}

fn short_form(path: &Path) -> String {
    format!("{}{}", Location::SHORTENED, path.file_name().unwrap_or_default().display())
}

/// Finds the paths that [`shortened`] took out of a model: in the recipe beside the model's folder,
/// or else by their names within that folder.
pub(super) struct PathFinder<'a> {
    model: &'a Path,
    /// The run's recipe, or null if the model folder has been moved away from it.
    recipe: Value,
}

impl<'a> PathFinder<'a> {
    pub fn new(model: &'a Path) -> Self {
        let text = files::read_text(&model.join("..").join(RECIPE_FILE)).unwrap_or_default();
        Self { model, recipe: toml::from_str(&text).unwrap_or_default() }
    }

    pub fn restore_task(&self, task: &mut Value) {
        let tasks = self.recipe["tasks"].as_object().into_iter().flat_map(|tasks| tasks.values());
        self.restore(task, tasks.exactly_one().unwrap_or(&Value::Null));
    }

    pub fn restore_graph_setting(&self, module: &str, key: &str, setting: &mut Value) {
        self.restore(setting, &self.recipe["graph"][module][key]);
    }

    /// Restores the paths in `stored`, given the same part of the recipe as `written`. A path that
    /// is not found stays short.
    fn restore(&self, stored: &mut Value, written: &Value) {
        match stored {
            Value::Object(table) => {
                table.iter_mut().for_each(|(key, inner)| self.restore(inner, &written[key]));
            }
            Value::Array(items) => {
                (0..)
                    .zip(items)
                    .for_each(|(index, item): (usize, _)| self.restore(item, &written[index]));
            }
            Value::String(text) => {
                let Some(name) = text.strip_prefix(Location::SHORTENED) else { return };
                let beside = self.model.join("..").canonicalize().ok().zip(written.as_str());
                let in_recipe = beside.map(|(folder, path)| folder.join(path));
                let in_recipe = in_recipe.filter(|path| short_form(path) == *text);
                let mut places = in_recipe.into_iter().chain([self.model.join(name)]);
                if let Some(path) = places.find(|path| path.exists()) {
                    *text = path.display().to_string();
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_are_shortened_wherever_a_recipe_has_them_and_found_again() {
        let project = tempfile::tempdir().unwrap();
        let (root, model) = (project.path().canonicalize().unwrap(), project.path().join("model"));
        let trees = root.join("trees").display().to_string();
        let stored = shortened(json!({
            "parser": { "path": trees, "recipe": "bundled:a.toml", "set": ["a={b='/home/me/gum',c=1}"] },
            "data": { "path": ["/home/me/a b.tgz", "http://me:pw@h/d.tgz"] },
            "labels": ["/etc"],
        }));
        let expected = json!({
            "parser": { "path": ".../trees", "recipe": "bundled:a.toml", "set": ["a={b='.../gum',c=1}"] },
            "data": { "path": [".../a b.tgz", "http://***@h/d.tgz"] },
            "labels": ["/etc"],
        });
        assert_eq!(stored, expected);

        let found = || {
            let mut parser = stored["parser"].clone();
            PathFinder::new(&model).restore_graph_setting("discourse", "parser", &mut parser);
            parser["path"].take()
        };
        files::create_folder(&model).unwrap();
        assert_eq!(found(), ".../trees");
        files::create_folder(&model.join("trees")).unwrap();
        assert_eq!(found(), json!(model.join("trees")));
        files::create_folder(trees.as_ref()).unwrap();
        let recipe = format!("graph.discourse.parser.path = '{trees}'");
        files::write_text(&root.join(RECIPE_FILE), &recipe).unwrap();
        assert_eq!(found(), trees);
    }
}
