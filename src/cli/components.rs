use std::fmt::Write;

use itertools::Itertools;

use super::print;
use crate::recipe::expectation::description;
use crate::support::bundled;
use crate::{Registry, Result};

pub(super) fn execute(registry: &Registry) -> Result<()> {
    let mut text = String::new();
    for (role, components) in registry.roles() {
        writeln!(text, "{role}")?;
        for (name, component) in components {
            writeln!(text, "  {name:<20}{}", description(&component.schema).unwrap_or_default())?;
            if let Some(keys) =
                component.schema["properties"].as_object().filter(|keys| !keys.is_empty())
            {
                writeln!(text, "  {:<20}keys: {}", "", keys.keys().join(", "))?;
            }
        }
    }
    print(&format!("{text}recipe\n  {}", bundled::recipe_names().iter().sorted().join("\n  ")))
}
