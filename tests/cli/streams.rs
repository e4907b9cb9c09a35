//! What commands read and write: no input is lost, and links, pipes and terminals are respected.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, symlink};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use docstruct::host::{self, Event};
use docstruct::{DeviceChoice, Overrides, Predictor, Recipe, Registry, RunOptions};
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_says};
use crate::urgency::{MODEL, RUN, notes, project};

/// A project with a model in `model/`, and two documents in `docs/`.
fn trained() -> Sandbox {
    static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
        let sandbox = project();
        // No node is likely, as the loss all but ignores evidence.
        sandbox.succeeds(
            "run own.toml --out out --set optimizer.lr=0.02 --set tasks.own={train.steps=9,\
             train.validate_every=9,heads.evidence.class_weights=[1.0,1e-6]}",
        );
        let files = fs::read_dir(sandbox.path("out/own/seed-42/model")).unwrap().flatten();
        files
            .map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap()))
            .collect()
    });
    let sandbox = project();
    FILES.iter().for_each(|(name, bytes)| sandbox.write(&format!("model/{name}"), bytes));
    sandbox.write("docs/a.md", "# A\n\nOne.\n\nTwo.");
    sandbox.write("docs/more/b.html", "<h1>B</h1><p>Three.</p>");
    sandbox.write("new.jsonl", notes(50..52));
    sandbox
}

fn records(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn no_input_and_no_page_of_the_users_is_overwritten() {
    let sandbox = trained();
    symlink("new.jsonl", sandbox.path("link")).unwrap();
    sandbox.write("named.jsonl", r#"{"document": "docs/a.md", "label": "a"}"#);
    for (command, file) in [
        ("evaluate model --data new.jsonl --predictions", "new.jsonl"),
        ("evaluate model --data new.jsonl --predictions", "link"),
        ("evaluate model --data new.jsonl --predictions", "data/all.jsonl"),
        ("evaluate model --data new.jsonl --predictions", "model/model.safetensors"),
        ("evaluate model --data named.jsonl --predictions", "docs/a.md"),
        ("evaluate model --data new.jsonl --predictions", "own.toml"),
        ("predict model docs/a.md --html", "docs/more/b.html"),
        ("encode model docs/a.md --out", "docs/more/b.html"),
        ("encode model docs/a.md --out", "docs/a.md"),
        ("encode own.toml docs/a.md --out", "own.toml"),
        ("encode own.toml docs/a.md --out", "model/model.safetensors"),
    ] {
        let before = fs::read(sandbox.path(file)).unwrap();
        assert_says(&sandbox.fails(2, &format!("{command} {file}")), "so it is not overwritten");
        assert!(fs::read(sandbox.path(file)).unwrap() == before);
    }
    // A page is no document of the folder that it is in, and may be written again.
    for _ in 0..2 {
        let output = sandbox.succeeds("predict model docs --json --html docs/page.html");
        assert_eq!(records(&output.stdout).len(), 2);
    }
    let error = sandbox.fails(2, "predict model docs/page.html --html docs/page.html");
    assert_says(&error, "is an input");
}

#[test]
fn links_fifos_and_open_descriptors_are_written_through() {
    let sandbox = trained();
    let evaluate = |out: &str| format!("evaluate model --data new.jsonl --predictions {out}");
    let scores = sandbox.succeeds(&evaluate("plain")).stdout;
    let expected = sandbox.read("plain");

    symlink("docs/target", sandbox.path("link")).unwrap();
    sandbox.succeeds(&evaluate("link"));
    assert!(sandbox.path("link").is_symlink() && sandbox.read("docs/target") == expected);

    let fifo = sandbox.path("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let reader = std::thread::spawn(move || fs::read_to_string(fifo).unwrap());
    sandbox.succeeds(&evaluate("fifo"));
    assert!(sandbox.path("fifo").metadata().unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), expected);

    // A process substitution is such a path to a pipe.
    assert_eq!(sandbox.succeeds(&evaluate("/dev/fd/1")).stdout, expected.clone() + &scores);
    let mut redirected = sandbox.command(&evaluate("/dev/fd/1"));
    redirected.stdout(File::create(sandbox.path("both")).unwrap());
    assert_eq!(sandbox.output(redirected).code, Some(0));
    assert_eq!(sandbox.read("both"), expected.clone() + &scores);
    sandbox.write("log", "Earlier.\n");
    let mut appending = sandbox.command(&evaluate("/dev/fd/1"));
    appending.stdout(File::options().append(true).open(sandbox.path("log")).unwrap());
    assert_eq!(sandbox.output(appending).code, Some(0));
    assert_eq!(sandbox.read("log"), format!("Earlier.\n{expected}{scores}"));
}

#[test]
fn a_closed_pipe_stops_no_work() {
    let sandbox = trained();
    for (command, last_file) in [
        ("run own.toml --seed 1 --seed 2 --seed 3", "runs/own/own/seed-3/metrics.json"),
        ("predict model docs --html page.html", "page.html"),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = sandbox.command(command).stdout(writer).stderr(Stdio::null()).status();
        assert!(status.unwrap().success() && sandbox.path(last_file).exists());
    }
    assert_says(&sandbox.read("page.html"), "Three.");
}

#[test]
fn a_folder_may_hold_other_files_and_questions_find_their_documents_in_it() {
    let sandbox = trained();
    let others = [
        ("docs/empty.md", ""),
        ("docs/package.json", r#"{"name": "site"}"#),
        ("docs/sitemap.xml", "<urlset><url><loc>https://example.org</loc></url></urlset>"),
    ];
    others.iter().for_each(|(name, text)| sandbox.write(name, text));
    let output = sandbox.succeeds("predict model docs docs --json");
    assert_eq!(records(&output.stdout).len(), 2);
    for (name, _) in others {
        assert_eq!(output.stderr.matches(name).count(), 1, "{}", output.stderr);
    }
    assert_says(&sandbox.fails(2, "predict model docs docs/package.json"), "docs/package.json");
    sandbox.write("docs/questions.txt", "A?");
    let output = sandbox.succeeds("predict model docs --questions ./docs/questions.txt --json");
    assert_eq!(records(&output.stdout).len(), 2);

    let evidence = |questions: &str| {
        let output =
            sandbox.succeeds(&format!("predict model docs --questions {questions} --json"));
        records(&output.stdout)
            .iter()
            .map(|it| it["evidence"][0]["node"].to_string())
            .collect::<String>()
    };
    sandbox.write("q.jsonl", r#"{"document": "b.html", "question": "A?"}"#);
    sandbox.write("q.csv", "document,question\nmore\\b.html,A?");
    assert_eq!([evidence("q.jsonl"), evidence("q.csv")], [r#""b_1""#; 2]);
    sandbox.write("docs/old/b.html", "<p>Four.</p>");
    assert_says(&sandbox.fails(2, "predict model docs --questions q.jsonl"), "`b.html` may be");
}

#[test]
fn a_forced_pick_is_marked_and_a_line_lists_only_the_first_unread_nodes() {
    let sandbox = trained();
    let text = sandbox.succeeds("predict model docs/a.md --html page.html").stdout;
    for shown in [text, sandbox.read("page.html")] {
        assert_says(&shown, "(below the threshold)");
    }
    sandbox.write("long.md", format!("# Long\n\n{}", "Some words.\n\n".repeat(2000)));
    let output = sandbox.succeeds("predict model long.md --json");
    let record = output.json();
    assert!(record["evidence"][0]["score"].as_f64().unwrap() < 0.5);
    assert_eq!(record["evidence"][0]["below_threshold"], true);
    assert_eq!(record["unread_count"], record["cut"]["nodes"]);
    assert!(record["unread_count"].as_u64() > Some(1900) && output.stdout.len() < 1000);
}

#[test]
fn no_escape_sequence_reaches_the_terminal() {
    let sandbox = trained();
    let text = "A \x1b[31mred\x1b[0m word\x1b]0;title\x07 \u{9b}2J.";
    let document = crate::sandbox::itg(&[("article-title", "T", 0), ("p", text, 0)]);
    sandbox.write("d\x1b[2J.json", document.to_string());
    let outputs = [
        "convert --to outline",
        "convert",
        "inspect model",
        "predict model",
        "predict model --json",
    ]
    .map(|command| sandbox.succeeds(&format!("{command} d\x1b[2J.json")));
    assert_says(&outputs[0].stdout, "[p] A red word .");
    assert_eq!(outputs[1].json()["nodes"][1]["content"], text);
    let error = sandbox.fails(2, "convert missing\x1b[2J.json");
    for shown in outputs.iter().map(|output| &output.stdout).chain([&error]) {
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
}

#[test]
fn an_init_that_was_stopped_is_completed() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("init new");
    assert_says(&sandbox.fails(2, "init new"), "is there already");
    fs::remove_file(sandbox.path("new/train.jsonl")).unwrap();
    sandbox.succeeds("init new");
    assert!(sandbox.path("new/train.jsonl").exists());
}

#[test]
fn the_library_leaves_stderr_and_signals_alone_and_reports_to_a_host_that_asks() {
    // The listener belongs to the whole process, so the test calls itself in a process of its own.
    if std::env::var_os("DOCSTRUCT_TEST_IS_HOST").is_some() {
        return act_as_host();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", &name, "--nocapture"]).env("DOCSTRUCT_TEST_IS_HOST", "1");
    let output = Sandbox::new().output(child);
    assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""));
    assert_says(&output.stdout, "1 passed");
}

fn act_as_host() {
    let caught_signals = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap().trim();
        // glibc uses signals from 32 on for its threads.
        u64::from_str_radix(mask, 16).unwrap() & 0x7fff_ffff
    };
    let (sandbox, registry, signals_before) = (project(), Registry::builtin(), caught_signals());
    let (mut overrides, mut options) = (Overrides::default(), RunOptions::default());
    overrides.sets.push("tasks.own.train.steps=6".to_owned());
    (options.out, options.device) = (Some(sandbox.path("runs/own")), DeviceChoice::Cpu);
    let recipe = Recipe::load(&sandbox.path("own.toml"), &overrides, &registry).unwrap();
    let run = || docstruct::run(&recipe, &options, &registry, |_| Ok(()));

    // The host asks to stop only once, as Python does for a Ctrl-C.
    let checks = Cell::new(0);
    let error = host::interruptible(move || checks.replace(checks.get() + 1) == 3, run);
    assert_says(&error.unwrap_err().to_string(), "interrupted after train step");
    assert!(!sandbox.path(&format!("{RUN}/metrics.json")).exists());
    sandbox.write("early.md", "Text.\n\n<!-- never closed\n\nMore.");
    let document = Arc::new(registry.formats.read(&sandbox.path("early.md")).unwrap());

    let log = Arc::new(Mutex::new(Vec::new()));
    let lines = log.clone();
    host::listen(move |event| {
        lines.lock().unwrap().push(match event {
            Event::Note(text) => format!("note {text}"),
            Event::Warning(text) => format!("WARN {text}"),
            Event::Progress { id, label, done, total, .. } => {
                format!("{label} {done}/{total} #{id}")
            }
            Event::ProgressEnd(id) => format!("end #{id}"),
            _ => String::new(),
        })
    });
    run().unwrap();
    let predictor = Predictor::open(&sandbox.path(MODEL), DeviceChoice::Cpu, &registry).unwrap();
    predictor.predict(&document, None).unwrap();

    let log = log.lock().unwrap();
    assert!(log[0].starts_with("WARN early") && log[0].contains("never closed"), "{log:?}");
    assert_says(&log.join("\n"), "note train: continuing from step");
    let id = log.iter().find_map(|line| line.strip_prefix("train 6/6 #")).unwrap();
    assert!(log.contains(&format!("end #{id}")));
    assert_eq!(caught_signals(), signals_before);
}
