//! Reads CSV files of scores: `downstream.csv` and `probing.csv` as published, and `results.csv`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;
use indexmap::IndexMap;
use unicode_normalization::UnicodeNormalization;

use crate::Result;
use crate::data::dataset::Split;
use crate::experiment::report::name::RecipeName;
use crate::experiment::report::paper;
use crate::experiment::report::run::{Details, FinishedRun};
use crate::experiment::report::text::without_formula_guard;
use crate::support::error::{Blame, require};
use crate::support::table::{self, Cell, Row, plain};

const TASK_COLUMNS: [&str; 8] =
    ["model", "infusion", "dataset", "seed", "metric", "value", "recipe", "split"];
const PROBE_COLUMNS: [&str; 7] =
    ["model", "configuration", "seed", "probe", "accuracy", "recipe", "split"];

struct Score {
    recipe: RecipeName,
    task: String,
    seed: Option<u64>,
    split: Split,
    metric: String,
    value: f64,
}

/// `name` is what the report calls the file.
pub(super) fn read(path: &Path, name: &str) -> Result<Vec<FinishedRun>> {
    let mut runs = IndexMap::new();
    let mut places = BTreeMap::new();
    for (place, score) in scores(path)? {
        let Score { recipe, task, seed, split, metric, value } = score.blame(&place)?;
        let key = (recipe.full.clone(), task.clone(), seed);
        let (first_place, first_value) =
            places.entry((key.clone(), split, metric.clone())).or_insert((place.clone(), value));
        require!(
            *first_value == value,
            "{place}: `{metric}` of `{}` on `{task}` has another value at {first_place}; give each run its own `seed`",
            recipe.full
        );
        let run = runs.entry(key).or_insert_with(|| FinishedRun {
            recipe,
            task,
            seed,
            path: path.to_owned(),
            csv_file: Some(name.to_owned()),
            scores: BTreeMap::new(),
            settings: None,
            details: Details::default(),
        });
        run.scores.entry(split).or_default().insert(metric, value);
    }
    Ok(runs.into_values().collect())
}

/// Each row's place and score.
fn scores(path: &Path) -> Result<Vec<(String, Result<Score>)>> {
    let has_probes = table::columns_in(path, ["configuration", "probe", "accuracy"])?
        > table::columns_in(path, ["infusion", "dataset", "metric", "value"])?;
    if has_probes {
        let score = |cells| Score::new(paper::PROBING.to_owned(), cells);
        let rows = table::read_with_optional(path, PROBE_COLUMNS, &["seed", "recipe", "split"])?;
        Ok(rows.into_iter().map(|Row { place, cells }| (place, cells.and_then(score))).collect())
    } else {
        let score = |[model, infusion, task, seed, metric, value, recipe, split]: [Cell; 8]| {
            Score::new(
                known(&task.filled()?),
                [model, infusion, seed, metric, value, recipe, split],
            )
        };
        let rows = table::read_with_optional(path, TASK_COLUMNS, &["recipe", "split"])?;
        Ok(rows.into_iter().map(|Row { place, cells }| (place, cells.and_then(score))).collect())
    }
}

impl Score {
    fn new(task: String, cells: [Cell; 7]) -> Result<Self> {
        let [model, configuration, seed, metric, value, recipe, split] = cells;
        let own_model = Some(known(&model.text)).filter(|name| !name.is_empty());
        let recipe = match without_formula_guard(&recipe.text) {
            "" => format!("{}-{}", known(&model.filled()?), known(&configuration.filled()?)),
            recipe => recipe.to_owned(),
        };
        let number =
            value.read("a fraction such as 0.37, or a percentage such as 37%", fraction)?;
        ensure!(
            (0.0..=1.0).contains(&number),
            "`{}` is not a score from 0 to 1; write a percentage with `%`",
            value.text
        );
        Ok(Self {
            recipe: RecipeName::new(recipe, own_model),
            task,
            seed: seed.read("a whole number", |text| match text {
                "" => Some(None),
                // pandas writes a column of whole numbers with gaps as `42.0`.
                _ => text.strip_suffix(".0").unwrap_or(text).parse().ok().map(Some),
            })?,
            split: split.read("dev or test", |text| match plain(text).as_str() {
                "" | "test" => Some(Split::Test),
                "dev" | "validation" => Some(Split::Dev),
                _ => None,
            })?,
            metric: known(&metric.filled()?),
            value: number,
        })
    }
}

/// The papers' name that `text` spells, as `Evidence Inference` does, or else `text` itself.
fn known(text: &str) -> String {
    let letters = plain(&text.nfkc().collect::<String>());
    let known = paper::names().find(|name| plain(name) == letters);
    known.unwrap_or(without_formula_guard(text)).to_owned()
}

/// No score reaches a thousand, so a comma can only be a decimal one.
fn fraction(text: &str) -> Option<f64> {
    let text = text.replace(',', ".");
    match text.strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim()).parse().ok(),
        None => text.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}
