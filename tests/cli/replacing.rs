//! A finished run stays until the one that replaces it is whole, and stays finished.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use docstruct::document::{Document, NodeId};
use docstruct::plugin::{InputSettings, Signal};
use docstruct::{DeviceChoice, Overrides, Predictor, Recipe, Registry, RunOptions};

use crate::fault::{Fault, Moment};
use crate::sandbox::{Sandbox, assert_says};
use crate::urgency::{MODEL, RUN, notes, project};

const KILL: Fault = Fault::Signal(libc::SIGKILL);

fn result(sandbox: &Sandbox, run: &str) -> Vec<Vec<u8>> {
    let files = ["model/model.safetensors", "metrics.json", "manifest.json", "recipe.toml"];
    files.iter().map(|file| fs::read(sandbox.path(&format!("{run}/{file}"))).unwrap()).collect()
}

fn hidden_files(sandbox: &Sandbox, run: &str) -> Vec<String> {
    let names = fs::read_dir(sandbox.path(run)).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.starts_with('.')).collect()
}

#[test]
fn the_old_run_stays_through_a_failure_and_a_kill_at_any_point_loses_neither_run() {
    let sandbox = project();
    sandbox.succeeds("run own.toml");
    let old = result(&sandbox, RUN);
    assert_says(&sandbox.fails(1, "run own.toml --force --set optimizer.lr=1e30"), "NaN");
    assert!(result(&sandbox, RUN) == old);
    assert_says(&sandbox.succeeds("run own.toml").stderr, "an unfinished replacement is in");

    sandbox.write("data/all.jsonl", notes(0..21));
    assert_says(&sandbox.succeeds("run own.toml --dry-run").stdout, "a finished run on other data");
    let replace = "run own.toml --replace-changed";
    sandbox.suffers(KILL, &Moment::nth_write(1, "predicting/test.jsonl"), replace);
    assert!(result(&sandbox, RUN) == old);
    for renamed in ["seed-42/model", ".incoming/model"] {
        let log = sandbox.suffers(KILL, &Moment::removing(renamed), replace);
        assert!(!log.contains("train step"), "{log}");
    }
    assert_says(&sandbox.succeeds(replace).stderr, "already finished");
    sandbox.succeeds("run own.toml --out alone");
    assert!(result(&sandbox, RUN) == result(&sandbox, "alone/own/seed-42"));
    assert!(result(&sandbox, RUN) != old && sandbox.leftovers().is_empty());
    assert_eq!(hidden_files(&sandbox, RUN), [".lock"]);
}

#[test]
fn a_forced_command_that_is_repeated_trains_no_finished_seed_again() {
    let (sandbox, force) = (project(), "run own.toml --seed 1 --seed 2 --force");
    let trainings = |log: &str| log.matches("train step 2: dev").count();
    // First in new folders, and then over finished runs.
    for _ in 0..2 {
        let log = sandbox.suffers(KILL, &Moment::logging("train", 1).nth(2), force);
        assert_eq!(trainings(&log), 1);
        let log = sandbox.succeeds(force).stderr;
        assert_says(&log, "seed 1: already finished");
        assert_eq!(trainings(&log), 1);
        assert_eq!(hidden_files(&sandbox, "runs/own/own/seed-1"), [".lock"]);
    }
}

static NODES_TOKENISED: AtomicUsize = AtomicUsize::new(0);

/// A signal is asked once for each node that is tokenised.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Counter {}

impl Signal for Counter {
    fn labels(&self, _: &InputSettings) -> Vec<String> {
        vec!["node".to_owned()]
    }

    fn label_of(&self, _: &InputSettings, _: &Document, _: NodeId) -> usize {
        NODES_TOKENISED.fetch_add(1, SeqCst);
        0
    }
}

#[test]
fn a_finished_run_tokenises_nothing_and_many_questions_tokenise_their_document_once() {
    let (sandbox, mut registry) = (project(), Registry::builtin());
    registry.signals.add::<Counter>("counter").unwrap();
    let (mut overrides, mut options) = (Overrides::default(), RunOptions::default());
    overrides.sets.push("infusion.tok=['counter']".to_owned());
    (options.out, options.device) = (Some(sandbox.path("runs/own")), DeviceChoice::Cpu);
    let recipe = Recipe::load(&sandbox.path("own.toml"), &overrides, &registry).unwrap();
    for nodes in [20 * 3, 0] {
        docstruct::run(&recipe, &options, &registry, |_| Ok(())).unwrap();
        assert_eq!(NODES_TOKENISED.swap(0, SeqCst), nodes);
    }

    let predictor = Predictor::open(&sandbox.path(MODEL), DeviceChoice::Cpu, &registry).unwrap();
    sandbox.write("long.md", format!("# Long\n\n{}", "Some words.\n\n".repeat(99)));
    let document = registry.formats.read(&sandbox.path("long.md")).unwrap().into();
    for question in ["A?", "B?", "C?"] {
        let record = predictor.predict(&document, Some(question)).unwrap();
        assert!(record.unread.len() > 80 && record.unread.len() == record.cut.nodes);
    }
    assert_eq!(NODES_TOKENISED.load(SeqCst), 100);
}
