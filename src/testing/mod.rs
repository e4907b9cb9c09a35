//! Helpers for unit tests.

pub(crate) mod fuzzing;
pub(crate) mod office;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use proptest::test_runner::{Config, RngSeed};
use tch::{Device, Tensor};

use crate::data::dataset::Answer;
use crate::document::{Document, Outline};
use crate::model::Blueprint;
use crate::support::files;
use crate::{Overrides, Recipe, Registry};

/// The same cases in every run.
pub(crate) fn seeded_cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// The CPU, unless `benches/cuda.sh` moves the tests to a GPU.
pub(crate) fn device() -> Device {
    let choice = std::env::var("DOCSTRUCT_TEST_DEVICE").unwrap_or_else(|_| "cpu".to_owned());
    choice.parse::<crate::DeviceChoice>().unwrap().resolve().unwrap()
}

pub(crate) fn fixture(path: &str) -> PathBuf {
    std::path::absolute("tests/fixtures").unwrap().join(path)
}

/// The folder of real data sets, for ignored tests.
pub(crate) fn real_data() -> PathBuf {
    std::env::var_os("DOCSTRUCT_TEST_DATA")
        .expect("DOCSTRUCT_TEST_DATA names the data folder")
        .into()
}

/// NaN if either has one, so that no comparison with it passes.
pub(crate) fn max_difference(actual: &Tensor, expected: &Tensor) -> f64 {
    assert_eq!(actual.size(), expected.size());
    (actual - expected.to_device(actual.device())).abs().max().double_value(&[])
}

/// A page shaped like Figure 1 of the SDHG paper, a question about it, and its answer.
pub(crate) fn figure_1() -> (Document, String, Answer) {
    #[derive(serde::Deserialize)]
    struct Figure {
        elements: Vec<(String, String)>,
        question: String,
        answer: Answer,
    }

    let figure: Figure = files::read_json(&fixture("expected/sdhg/figure-1.json")).unwrap();
    let mut outline = Outline::new("figure-1", "Certificate");
    for (tag, text) in &figure.elements {
        match tag.strip_prefix('h') {
            Some(rank) => outline.heading(rank.parse().unwrap(), text),
            None => outline.block(tag, text),
        };
    }
    (outline.finish().unwrap(), figure.question, figure.answer)
}

/// A shipped recipe on a tiny checkpoint, with the rule parser if it has a parser.
pub(crate) fn tiny_blueprint(recipe: &str, checkpoint: &str, sets: &[&str]) -> Rc<Blueprint> {
    let registry = Registry::builtin();
    let load = |sets| {
        Recipe::load(Path::new(recipe), &Overrides { sets, ..Overrides::default() }, &registry)
            .unwrap()
    };
    let folder = fixture("checkpoints").join(checkpoint);
    let mut all = vec![
        format!("encoder.checkpoint={}", folder.display()),
        "encoder.max_tokens=512".to_owned(),
    ];
    if load(Vec::new()).settings.graph.contains_key("discourse") {
        all.push("graph.discourse.parser=rules".to_owned());
    }
    let recipe = load(all.into_iter().chain(sets.iter().map(|set| set.to_string())).collect());
    let spec =
        recipe.model_spec(recipe.settings.tasks.keys().next().map(String::as_str), &registry);
    Blueprint::open(spec.unwrap(), None, &registry).unwrap()
}
