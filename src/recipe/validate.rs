//! Walks a merged recipe beside its schema. Wrong values are reported and left out, so that one
//! mistake hides no other; what remains has its paths resolved and its components' defaults.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::expectation::{self, branches};
use super::problem::Problem;
use super::sources::{Place, ShippedKind, Sources};
use super::tree::{Content, Item, TYPE_KEY, Table};
use crate::Registry;
use crate::component::{Description, ROLE_KEYWORD, Shared};
use crate::data::dataset::LOCATION_FORMAT;
use crate::modules::auxiliary::RECIPE_FORMAT;
use crate::modules::backbone::CHECKPOINT_FORMAT;
use crate::modules::graph::GraphSettings;
use crate::support::wording::{quoted, suggest};

pub(crate) struct Outcome {
    pub value: Value,
    pub problems: Vec<Problem>,
    /// The paths of the values that were left out.
    dropped: Vec<Vec<String>>,
}

impl Outcome {
    /// Whether a value at, above or below `path` was left out as invalid.
    pub fn has_dropped(&self, path: &[String]) -> bool {
        self.dropped.iter().any(|dropped| path.starts_with(dropped) || dropped.starts_with(path))
    }
}

/// Checks a merged tree. Missing keys are reported only if `is_whole`: every file has loaded.
pub(crate) fn validate(
    tree: &Item,
    schema: &Value,
    is_whole: bool,
    sources: &Sources,
    registry: &Registry,
) -> Outcome {
    let mut walker = Walker {
        sources,
        registry,
        is_whole,
        path: Vec::new(),
        problems: Vec::new(),
        dropped: Vec::new(),
    };
    let value = walker.value(tree, schema).unwrap_or_default();
    Outcome { value, problems: walker.problems, dropped: walker.dropped }
}

struct Walker<'a> {
    sources: &'a Sources,
    registry: &'a Registry,
    is_whole: bool,
    path: Vec<String>,
    problems: Vec<Problem>,
    dropped: Vec<Vec<String>>,
}

impl<'a> Walker<'a> {
    fn fail<T>(&mut self, message: String, place: &Place, help: impl Into<String>) -> Option<T> {
        self.problems.push(Problem::new(message, place, help));
        None
    }

    /// The current key as messages name it; an item of a list goes by the list's key.
    fn key(&self) -> String {
        let keys: Vec<_> = self
            .path
            .iter()
            .map(String::as_str)
            .filter(|key| key.parse::<usize>().is_err())
            .collect();
        format!("`{}`", keys.join("."))
    }

    fn child(&mut self, key: &str, item: &Item, schema: &Value) -> Option<Value> {
        self.path.push(key.to_owned());
        let value = self.value(item, schema);
        if value.is_none() {
            self.dropped.push(self.path.clone());
        }
        self.path.pop();
        value
    }

    fn value(&mut self, item: &Item, schema: &Value) -> Option<Value> {
        if let Some(shared) =
            branches(schema).into_iter().find(|branch| branch[ROLE_KEYWORD].is_string())
        {
            return self.component(&item.expanded(), shared);
        }
        let help = expectation::description(schema)
            .unwrap_or_else(|| "`docstruct schema` describes every key".to_owned());
        let Some(branch) =
            branches(schema).into_iter().find(|branch| expectation::has_type(item, branch))
        else {
            let message = format!(
                "{} must be {}, not {}",
                self.key(),
                expectation::wanted(schema),
                expectation::found(item)
            );
            let written = &self.sources.get(item.place.source).text[item.place.span.clone()];
            let help = match item.as_str() {
                Some(text) if text.parse::<f64>().is_ok_and(f64::is_finite) => {
                    format!("write it without quotes: `{text}`")
                }
                Some(text) if expectation::allows(schema, "boolean") => {
                    suggest(text, ["true", "false"])
                }
                Some(text) if text.starts_with(['[', '{']) => {
                    "it is not valid TOML; quote the text in it, as in `'KEY=[\"depth\"]'`"
                        .to_owned()
                }
                _ if item.as_table().is_none() && expectation::wanted(schema) == "a list" => {
                    format!("write it as a list: `[{written}]`")
                }
                _ => help,
            };
            return self.fail(message, item.place_of(&[]), help);
        };
        match &item.content {
            Content::Table(table) => self.table(item, table, &[branch], true).map(Value::Object),
            Content::Array(items) => self.array(item, items, branch, help),
            Content::Scalar(Value::String(text)) => {
                self.string(item, text, branch, &expectation::choices(schema))
            }
            Content::Scalar(value) => {
                match value.as_f64().and_then(|number| expectation::broken_range(number, branch)) {
                    Some(range) => {
                        self.fail(format!("{} must be {range}", self.key()), &item.place, help)
                    }
                    None => Some(value.clone()),
                }
            }
        }
    }

    fn string(
        &mut self,
        item: &Item,
        text: &str,
        branch: &Value,
        choices: &[&str],
    ) -> Option<Value> {
        if !choices.is_empty() && !choices.contains(&text) {
            return self.fail(
                format!("{} cannot be `{text}`", self.key()),
                &item.place,
                suggest(text, choices),
            );
        }
        let source = self.sources.get(item.place.source);
        match branch["format"].as_str() {
            Some(LOCATION_FORMAT | CHECKPOINT_FORMAT) if text.is_empty() => self.fail(
                format!("{} is empty", self.key()),
                &item.place,
                "write `.` for the folder of this file",
            ),
            Some(LOCATION_FORMAT) => Some(source.locate(text).into()),
            Some(CHECKPOINT_FORMAT) => Some(source.locate_checkpoint(text).into()),
            Some(RECIPE_FORMAT) => source.locate_recipe(text).map(Value::from).or_else(|| {
                let message =
                    format!("no recipe `{text}`, beside this file or among the shipped ones");
                self.fail(message, &item.place, source.suggest(text, ShippedKind::Recipes))
            }),
            _ => Some(text.into()),
        }
    }

    fn array(
        &mut self,
        array: &Item,
        items: &[Item],
        branch: &Value,
        help: String,
    ) -> Option<Value> {
        let values: Vec<_> = items
            .iter()
            .enumerate()
            .map(|(index, item)| self.child(&index.to_string(), item, &branch["items"]))
            .collect();
        if let Some(length) = expectation::broken_length(items.len(), branch) {
            return self.fail(format!("{} must have {length}", self.key()), &array.place, help);
        }
        let mut earlier = HashSet::new();
        let is_repeat = |&index: &usize| values[index].is_some() && !earlier.insert(&values[index]);
        match (0..values.len()).find(is_repeat).filter(|_| branch["uniqueItems"] == true) {
            Some(index) => self.fail(
                format!("{} lists this twice", self.key()),
                &items[index].place,
                "remove one",
            ),
            None => values.into_iter().collect(),
        }
    }

    /// Checks a table against the union of `schemas`. Other keys are errors if `knows_all_keys`.
    fn table(
        &mut self,
        item: &Item,
        table: &Table,
        schemas: &[&Value],
        knows_all_keys: bool,
    ) -> Option<Map<String, Value>> {
        let properties =
            || schemas.iter().filter_map(|schema| schema["properties"].as_object()).flatten();
        let any_key = schemas
            .iter()
            .map(|schema| &schema["additionalProperties"])
            .find(|schema| schema.is_object() || **schema == true);
        let mut values = Map::new();
        for (key, entry) in table {
            let named = properties().find(|(name, _)| *name == key).map(|(_, schema)| schema);
            match named.or(any_key) {
                Some(schema) if entry.is_false() && expectation::is_removable(schema) => {
                    if named.is_none() && !entry.replaces && self.is_whole {
                        let others = table.keys().filter(|other| *other != key);
                        self.fail::<()>(
                            format!("{} has no `{key}` to remove", self.key()),
                            &entry.key_place,
                            suggest(key, others),
                        );
                    }
                    // Null, unlike absence, also unsets a key that a stage would take from
                    // `[optimizer]`.
                    values.extend(
                        expectation::allows(schema, "null").then(|| (key.clone(), Value::Null)),
                    );
                }
                Some(schema) => {
                    values.extend(self.child(key, entry, schema).map(|value| (key.clone(), value)))
                }
                None if knows_all_keys => self.unknown_key(
                    key,
                    entry,
                    properties().map(|(name, _)| name.as_str()).collect(),
                ),
                None => {}
            }
        }
        let required = schemas
            .iter()
            .filter_map(|schema| schema["required"].as_array())
            .flatten()
            .filter_map(Value::as_str);
        let missing: Vec<_> = required.filter(|key| !values.contains_key(*key)).collect();
        for key in missing.iter().filter(|key| table.get(**key).is_none_or(Item::is_false)) {
            let help = properties()
                .find(|(name, _)| name == key)
                .and_then(|(_, schema)| expectation::description(schema));
            self.missing_key(key, item, help.unwrap_or_else(|| format!("add `{key}`")));
        }
        missing.is_empty().then_some(values)
    }

    fn unknown_key(&mut self, key: &str, entry: &Item, mut known: Vec<&str>) {
        let mut message = format!("unknown key `{key}`");
        if self.path.is_empty() {
            known.extend([super::layers::EXTENDS_KEY, super::layers::PROFILE_KEY]);
        } else {
            message += &format!(" in {}", self.key());
        }
        let help = if known.contains(&key) {
            "it works only at the top of a recipe file".to_owned()
        } else {
            suggest(key, known)
        };
        self.fail::<()>(message, &entry.key_place, help);
        // The key that the typo stands for is now missing, which needs no second error.
        self.dropped.push([&self.path[..], &[key.to_owned()]].concat());
    }

    fn missing_key(&mut self, key: &str, table: &Item, help: String) {
        if self.is_whole {
            self.fail::<()>(format!("{} needs `{key}`", self.key()), &table.key_place, help);
        }
    }

    /// A table whose `type` picks a component; `shared` has the keys of every such component.
    fn component(&mut self, item: &Item, shared: &Value) -> Option<Value> {
        let role = shared[ROLE_KEYWORD].as_str().unwrap_or_default();
        let Some(mut table) = item.as_table().cloned() else {
            let message = format!(
                "{} must be a name or a table, not {}",
                self.key(),
                expectation::found(item)
            );
            return self.fail(
                message,
                &item.place,
                format!("choose from {}", quoted(self.registry.roles()[role].keys())),
            );
        };
        // `[graph.sections]` needs no `type`.
        let own_name = self.path.last().filter(|_| role == GraphSettings::ROLE);
        let implied = own_name
            .map(|name| Item::new(Content::Scalar(name.as_str().into()), item.key_place.clone()));
        let Some((name, description)) =
            self.look_up(role, table.shift_remove(TYPE_KEY).or(implied), item)
        else {
            self.table(item, &table, &[shared], false);
            return None;
        };
        let written = self.table(item, &table, &[shared, &description.schema], true)?;
        let own = written.iter().filter(|(key, _)| shared["properties"].get(key).is_none());
        let completed =
            (description.complete)(own.map(|(key, value)| (key.clone(), value.clone())).collect());
        let mut settings = Map::from_iter([(TYPE_KEY.to_owned(), name.clone().into())]);
        settings.extend(written);
        match completed {
            // List items get no defaults filled in, so a bare component name stays a bare name.
            Ok(_) if self.path.last().is_some_and(|key| key.parse::<usize>().is_ok()) => {}
            Ok(Value::Object(completed)) => settings.extend(completed),
            Ok(_) => {}
            Err(error) => {
                return self.fail(
                    format!("{role} `{name}` refuses these settings"),
                    &item.key_place,
                    error.to_string(),
                );
            }
        }
        Some(settings.into())
    }

    fn look_up(
        &mut self,
        role: &str,
        choice: Option<Item>,
        table: &Item,
    ) -> Option<(&'a String, &'a Description)> {
        let components = self.registry.roles()[role];
        let all = format!("choose from {}", quoted(components.keys()));
        let Some(choice) = choice else {
            self.missing_key(TYPE_KEY, table, all);
            return None;
        };
        let Some(name) = choice.as_str() else {
            return self.fail(
                format!("`{TYPE_KEY}` must be text, not {}", expectation::found(&choice)),
                &choice.place,
                all,
            );
        };
        components.get_key_value(name).or_else(|| {
            self.fail(
                format!("unknown {role} `{name}`"),
                &choice.place,
                suggest(name, components.keys()),
            )
        })
    }
}
