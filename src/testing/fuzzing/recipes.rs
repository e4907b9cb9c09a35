//! A recipe is refused with its mistakes, or resolves to a file that gives the same recipe.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::Config;

use super::{accepted, config, mutated};
use crate::experiment::sweep::Sweep;
use crate::{Overrides, Recipe, Registry};

const PARENT: &str = r#"seeds = [1, 2]
encoder = { type = "led", checkpoint = "a/b", max_tokens = 64 }
infusion.emb = ["type", { type = "depth", max = 3 }]
[tasks.own]
type = "question-answering"
data = { type = "jsonl", path = ".", limit = 5, resplit = { train = 1, dev = 0.5 } }
heads.answer = "generator"
heads.evidence = { type = "node-classifier", weight = 0.5 }
train = { steps = 4, batch = 1 }
"#;
const CHILD: &str = r#"extends = ["parent"]
optimizer.lr = 3e-4
[input]
scope = "section"
aliases.list = "p"
[profile.small]
tasks.own.heads.answer = false
"#;
const SWEEP: &str = r#"recipes = ["parent"]
seeds = [1]
set."optimizer.lr" = 0.1
[group.a]
grid.encoder.max_tokens = [32, 48]
[group.b]
tasks = ["own"]
[slurm]
time = "1:00:00"
"#;
const PIECES: &str = "false¦true¦inf¦nan¦0.0¦65536¦4294967296¦1979-05-27¦[]¦{}¦\"\"¦=¦.¦#¦\r¦type¦extends¦profile¦child¦graph¦t5¦\ngraph.sections = {}\n¦\ntasks = false\n";

/// Resolving a recipe costs as much as parsing several documents.
fn fewer_cases() -> Config {
    Config { cases: config().cases / 3, ..config() }
}

thread_local!(static REGISTRY: Registry = Registry::builtin());

fn check(parent: &str, child: &str, set: &str) {
    let folder = tempfile::tempdir().unwrap();
    let load = |name: &str, text: &str, overrides: &Overrides| {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        REGISTRY.with(|registry| Recipe::load(&path, overrides, registry))
    };
    fs::write(folder.path().join("parent.toml"), parent).unwrap();
    let overrides = Overrides { profiles: vec!["small".to_owned()], sets: vec![set.to_owned()] };
    if let Some(recipe) = accepted(load("child.toml", child, &overrides), "-->") {
        let again = load("resolved.toml", &recipe.to_toml().unwrap(), &Overrides::default());
        assert_eq!(again.unwrap().to_json().unwrap(), recipe.to_json().unwrap());
    }
}

proptest! {
    #![proptest_config(fewer_cases())]

    #[test]
    fn fuzzed_layers(parent in mutated(PARENT, PIECES, 2), child in mutated(CHILD, PIECES, 1)) {
        check(&parent, &child, "seeds=[3]");
    }

    #[test]
    fn fuzzed_flags(set in prop_oneof![
        mutated("tasks.own.train.steps=7", PIECES, 3),
        mutated("infusion.tok=['sep', {type = 'depth', max = 2}]", PIECES, 2),
        mutated("encoder.checkpoint=a/c", PIECES, 2),
    ]) {
        check(PARENT, CHILD, &set);
    }

    #[test]
    fn fuzzed_sweeps(text in mutated(SWEEP, PIECES, 2)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("sweep.toml");
        fs::write(folder.path().join("parent.toml"), PARENT).unwrap();
        fs::write(&path, &text).unwrap();
        let sweep = REGISTRY.with(|registry| Sweep::load(&path, &Overrides::default(), registry));
        prop_assert!(accepted(sweep, ".toml").is_some() || text != SWEEP);
    }
}
