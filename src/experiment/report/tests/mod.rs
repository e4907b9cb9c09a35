//! Whole reports, on run folders and CSV files that the tests make up.

mod comparing;
mod files;
mod grids;
mod published;
mod tables;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BadInput, Registry, Result};

type Record = BTreeMap<String, String>;

/// A folder for inputs, and for the report in `out/`.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content.to_string()).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `runs/<recipe>/<task>/seed-<seed>`, and returns that path.
    fn run(&self, recipe: &str, task: &str, seed: u64, mut scores: Value) -> String {
        let folder = format!("runs/{recipe}/{task}/seed-{seed}");
        (scores["format"], scores["task"], scores["seed"]) = (1.into(), task.into(), seed.into());
        self.write(&format!("{folder}/metrics.json"), scores);
        let identity = json!({
            "seed": seed, "encoder": { "max_tokens": 512 }, "data": { "train": "a", "test": "b" },
        });
        self.write(
            &format!("{folder}/manifest.json"),
            json!({ "format": 1, "recipe": recipe, "identity": identity }),
        );
        folder
    }

    /// A run on QASPER for each of the test `scores`, with seeds from 1.
    fn seeds(&self, recipe: &str, scores: &[f64]) -> Vec<String> {
        let run = |(seed, score)| {
            self.run(recipe, "qasper", seed, json!({ "test": { "answer_f1": score } }))
        };
        (1..).zip(scores).map(run).collect()
    }

    fn edit_manifest(&self, folder: &str, edit: impl Fn(&mut Value)) {
        let name = format!("{folder}/manifest.json");
        let mut manifest = serde_json::from_str(&self.read(&name)).unwrap();
        edit(&mut manifest);
        self.write(&name, manifest);
    }

    fn try_report(&self, inputs: &[&str], baselines: &[&str]) -> Result<String> {
        let inputs = inputs.iter().map(|input| self.path(input)).collect_vec();
        let baselines = baselines.iter().map(|&name| name.to_owned()).collect_vec();
        let markdown =
            super::write(&inputs, &baselines, None, &self.path("out"), &Registry::builtin())?
                .markdown;
        Ok(self.relative(&markdown).split(' ').filter(|word| !word.is_empty()).join(" "))
    }

    /// The Markdown, with single spaces.
    fn report(&self, inputs: &[&str]) -> String {
        self.try_report(inputs, &[]).unwrap()
    }

    fn refusal(&self, inputs: &[&str], baselines: &[&str]) -> String {
        let error = self.try_report(inputs, baselines).unwrap_err();
        self.relative(&error.downcast::<BadInput>().unwrap().0)
    }

    fn relative(&self, text: &str) -> String {
        text.replace(self.path("").to_str().unwrap(), "")
    }

    fn records(&self, name: &str) -> Vec<Record> {
        let mut reader = csv::Reader::from_path(self.path(&format!("out/{name}.csv"))).unwrap();
        reader.deserialize().try_collect().unwrap()
    }

    /// Each record's cells in `columns`, joined by spaces.
    fn cells(&self, name: &str, columns: &[&str]) -> Vec<String> {
        let cells = |record: &Record| columns.iter().map(|&column| &record[column]).join(" ");
        self.records(name).iter().map(|record| cells(record).trim().to_owned()).collect()
    }
}

#[track_caller]
fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "expected `{phrase}` in:\n{text}");
}
