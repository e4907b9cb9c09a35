//! A user's project that trains in a moment: model-written notes with a label and evidence.

use std::ops::Range;

use serde_json::json;

use crate::sandbox::Sandbox;

pub const RUN: &str = "runs/own/own/seed-42";
pub const MODEL: &str = "runs/own/own/seed-42/model";

/// A JSON line for each number, each about a document of its own.
pub fn notes(numbers: Range<usize>) -> String {
    let line = |number: usize| {
        let (text, label) =
            (format!("# Note\n\nIt is {number}.\n\nThe end."), ["a", "b"][number % 2]);
        format!(
            "{}\n",
            json!({ "id": number, "text": text, "label": label, "evidence": "The end" })
        )
    };
    numbers.map(line).collect()
}

/// A sandbox with the recipe `own.toml`, and 20 notes in `data/all.jsonl`.
pub fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("data/all.jsonl", notes(0..20));
    sandbox.write(
        "own.toml",
        "encoder = { type = 'led', checkpoint = 'checkpoints/led', max_tokens = 64 }
         [tasks.own]
         type = 'classification'
         labels = ['a', 'b']
         heads = { label = 'classifier', evidence = { type = 'node-classifier', at_least = 1 } }
         train = { steps = 2, batch = 1 }
         data = { type = 'jsonl', path = 'data/all.jsonl', resplit = {} }",
    );
    sandbox
}
