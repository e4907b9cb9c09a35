//! A component from outside the crate is treated as a built-in one is.

use docstruct::document::{Document, NodeId};
use docstruct::plugin::{InputSettings, Signal};
use docstruct::{BadInput, DeviceChoice, Overrides, Recipe, Registry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sandbox::{Sandbox, assert_says, project, small_document};

/// Whether a node has many children.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Crowded {
    /// The fewest children that count as many.
    least: usize,
}

impl Signal for Crowded {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        vec!["few".to_owned(), "many".to_owned()]
    }

    fn label_of(&self, _: &InputSettings, document: &Document, node: NodeId) -> usize {
        usize::from(document.children(node).len() >= self.least)
    }
}

#[test]
fn a_new_signal_gets_both_pathways_and_checked_settings() {
    let mut registry = Registry::builtin();
    registry.signals.add::<Crowded>("crowded").unwrap();
    assert!(registry.signals.add::<Crowded>("depth").is_err());
    let load = |signal: &str| {
        let mut overrides = Overrides::default();
        let checkpoint = project("tests/fixtures/checkpoints/led");
        overrides.sets = vec![
            format!("infusion={{emb=[{signal}], tok=[{signal}]}}"),
            format!("encoder.checkpoint={}", checkpoint.display()),
            "encoder.max_tokens=99".to_owned(),
        ];
        Recipe::load("led-vanilla".as_ref(), &overrides, &registry)
    };
    let error = load("{type='crowded', leest=3}").unwrap_err().downcast::<BadInput>().unwrap();
    assert_says(&error.0, "did you mean `least`?");

    let sandbox = Sandbox::new();
    sandbox.write("d.json", small_document().to_string());
    let model = load("{type='crowded', least=3}")
        .unwrap()
        .untrained_model(DeviceChoice::Cpu, &registry)
        .unwrap();
    let input =
        model.input(&registry.formats.read(&sandbox.path("d.json")).unwrap(), None).unwrap();
    let marks: Vec<_> = input
        .nodes
        .iter()
        .map(|span| (input.ids[span.tokens.start], input.signals[0][span.tokens.start]))
        .collect();
    let (few, many) = ((400, 1), (401, 2));
    assert_eq!(marks, [few, few, few, few, many, few, few]);
    assert_eq!(model.encode(&input).size(), [input.ids.len() as i64, 16]);
}
