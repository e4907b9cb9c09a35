//! The JSON Schema for editors. A file is only one layer of a recipe, so no key is required.

use serde_json::{Map, Value, json};

use super::Settings;
use super::expectation::{self, description};
use super::layers::{EXTENDS_KEY, PROFILE_KEY};
use super::tree::TYPE_KEY;
use crate::Registry;
use crate::component::{ROLE_KEYWORD, schema_of};

pub(crate) fn generate(registry: &Registry) -> Value {
    let extends = "Recipes to start from, left to right: files relative to this one, or shipped recipes by name.";
    let mut schema = of_file(&schema_of::<Settings>(), "docstruct recipe", extends, registry);
    schema["properties"][PROFILE_KEY] = json!({
        "description": "Overlays that `--profile NAME` applies.",
        "type": "object",
        "additionalProperties": { "anyOf": [{ "$ref": "#" }, { "const": false }] },
    });
    schema
}

/// The schema of a recipe or sweep file with these `settings`, plus the key `extends`.
pub(crate) fn of_file(
    settings: &Value,
    title: &str,
    extends_help: &str,
    registry: &Registry,
) -> Value {
    let mut generator = Generator { registry, definitions: Map::new() };
    let mut schema = generator.for_editors(settings);
    schema["properties"][EXTENDS_KEY] = json!({
        "description": extends_help,
        "anyOf": [{ "type": "string" }, { "type": "array", "items": { "type": "string" } }],
    });
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    schema["definitions"] = generator.definitions.into();
    schema
}

struct Generator<'a> {
    registry: &'a Registry,
    /// One entry per role.
    definitions: Map<String, Value>,
}

impl Generator<'_> {
    fn for_editors(&mut self, schema: &Value) -> Value {
        if let Some(role) = schema[ROLE_KEYWORD].as_str() {
            let definition = self.role(role, schema);
            self.definitions.insert(role.to_owned(), definition);
            return json!({ "$ref": format!("#/definitions/{role}") });
        }
        let Some(keywords) = schema.as_object() else { return schema.clone() };
        let mut result = Map::new();
        for (keyword, value) in keywords {
            let value = match (keyword.as_str(), value) {
                ("required" | "format", _) | ("default", Value::Null | Value::Object(_)) => {
                    continue;
                }
                ("description", _) => description(schema).into(),
                ("properties", _) => self.properties(schema).into(),
                ("additionalProperties", _) => self.entry(value),
                ("items", _) => self.for_editors(value),
                ("anyOf" | "oneOf" | "allOf", Value::Array(branches)) => {
                    branches.iter().map(|branch| self.for_editors(branch)).collect()
                }
                _ => value.clone(),
            };
            result.insert(keyword.clone(), value);
        }
        if result.contains_key("properties") {
            result.entry("additionalProperties").or_insert(false.into());
        }
        result.into()
    }

    fn properties(&mut self, schema: &Value) -> Map<String, Value> {
        let properties = schema["properties"].as_object().into_iter().flatten();
        properties.map(|(key, schema)| (key.clone(), self.entry(schema))).collect()
    }

    /// The schema of a table's entry, which `false` may remove.
    fn entry(&mut self, schema: &Value) -> Value {
        let converted = self.for_editors(schema);
        if !expectation::is_removable(schema) {
            return converted;
        }
        let mut entry = json!({ "anyOf": [converted, { "const": false }] });
        if let Some(text) = description(schema) {
            entry["description"] = text.into();
        }
        entry
    }

    /// A component's name, or a table with its keys and those `shared` by the role.
    fn role(&mut self, role: &str, shared: &Value) -> Value {
        let components = self.registry.roles()[role];
        let shared = self.properties(shared);
        let mut forms = vec![json!({ "enum": components.keys().collect::<Vec<_>>() })];
        for (name, component) in components {
            let mut properties = Map::from_iter([(TYPE_KEY.to_owned(), json!({ "const": name }))]);
            properties.extend(shared.clone());
            properties.extend(self.properties(&component.schema));
            let help = description(&component.schema).unwrap_or_default();
            forms.push(json!({ "description": help, "type": "object", "properties": properties, "additionalProperties": false }));
        }
        json!({ "anyOf": forms })
    }
}
