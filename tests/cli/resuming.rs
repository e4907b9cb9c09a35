//! A run that is killed, stopped, or out of memory or disk space ends as an undisturbed run does.

use std::fs;
use std::os::unix::process::CommandExt;
use std::sync::LazyLock;

use libc::{SIGINT, SIGKILL, SIGTERM};
use serde_json::Value;

use crate::fault::{Fault, Moment, PARTIAL};
use crate::sandbox::{DAMAGES, Sandbox, assert_says, tiny};

const RUN: &str = "out/qasper/seed-42";
/// Makes the save interval one step, or one example of a validation.
const SAVE_ALWAYS: &str = "--set runtime.save_minutes=0";
const KILL: Fault = Fault::Signal(SIGKILL);

/// Dropout is on, and 12 steps pass several epochs and validations.
fn command(flags: &str) -> String {
    let stages = ["pretrain", "train"].map(|stage| {
        format!("--set tasks.qasper.{stage}={{steps=12,batch=2,warmup=4,validate_every=5}}")
    });
    let small = "--set tasks.qasper={data.limit={train=7,dev=4,test=3},heads.answer.max_tokens=5} \
                 --set encoder.max_tokens=256 --set optimizer.lr=3e-3";
    format!(
        "run {} --task qasper --device cpu --out out {} {small} {flags}",
        tiny("led-emb-depth-tok-type"),
        stages.join(" ")
    )
}

/// Fails unless TensorBoard's files have each loss of the log once, in order.
fn assert_events_follow(sandbox: &Sandbox, log: &[Value]) {
    let files = fs::read_dir(sandbox.path(RUN)).unwrap().map(|entry| entry.unwrap().path());
    let events = files.filter(|path| path.to_string_lossy().contains("tfevents"));
    let bytes: Vec<u8> = events.flat_map(|path| fs::read(path).unwrap()).collect();
    // The end of the tag in both stages, the key of a float in protocol buffers, and the float.
    let floats = bytes.windows(15).filter_map(|window| window.strip_prefix(b"train/loss\x15"));
    let shown: Vec<_> = floats.map(|float| f32::from_le_bytes(float.try_into().unwrap())).collect();
    let logged = log.iter().filter_map(|line| Some(line["loss"].as_f64()? as f32));
    assert_eq!((shown.len(), shown), (24, logged.collect()));
}

/// The bytes of the weights, metrics and predictions, and the log without its timings.
type Outcome = ([Vec<u8>; 4], Vec<Value>);

fn outcome(sandbox: &Sandbox) -> Outcome {
    let mut log = sandbox.json_lines(&format!("{RUN}/log.jsonl"));
    assert_events_follow(sandbox, &log);
    for line in &mut log {
        (line["seconds"], line["data_seconds"]) = (Value::Null, Value::Null);
    }
    let files = [
        "model/model.safetensors",
        "metrics.json",
        "predictions-dev.jsonl",
        "predictions-test.jsonl",
    ];
    (files.map(|file| fs::read(sandbox.path(&format!("{RUN}/{file}"))).unwrap()), log)
}

/// Finishes the run, which must say `phrase`.
#[track_caller]
fn assert_ends_as_if_left_alone(sandbox: &Sandbox, flags: &str, phrase: &str) {
    static LEFT_ALONE: LazyLock<Outcome> = LazyLock::new(|| {
        let sandbox = Sandbox::new();
        sandbox.succeeds(&command(""));
        outcome(&sandbox)
    });
    assert_says(&sandbox.succeeds(&command(flags)).stderr, phrase);
    let (files, log) = outcome(sandbox);
    assert_eq!(log, LEFT_ALONE.1);
    assert!(files == LEFT_ALONE.0);
    assert!(sandbox.leftovers().is_empty(), "{:?}", sandbox.leftovers());
}

fn files_of_state(sandbox: &Sandbox) -> Vec<String> {
    let files = fs::read_dir(sandbox.path(&format!("{RUN}/state"))).unwrap();
    let mut names: Vec<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn killed_in_any_phase_a_run_repeats_one_save_interval_at_most() {
    let weights = r#""format":"pt""#;
    // Each moment, and what the next attempt says about where it goes on.
    let kills: [(Moment, &[&str]); 15] = [
        (Moment::nth_write(2, format!("data/*/{PARTIAL}/*.json")), &["pretrain: 12 steps"]),
        (Moment::logging("pretrain", 3), &["pretrain: continuing from step 2\n"]),
        (
            Moment::nth_write(2, "dev-5.jsonl"),
            &["from step 5\n", "dev loss: continuing after 1 of"],
        ),
        (Moment::saving(8), &["pretrain: continuing from step 7\n"]),
        (
            Moment::writing(format!("pretrain-{}/{PARTIAL}", "?".repeat(16)), weights),
            &["pretrain: continuing from step 12\n"],
        ),
        (Moment::removing("pretrain-*/state"), &["pretrain: reusing"]),
        (Moment::logging("train", 3), &["\ntrain: continuing from step 2\n"]),
        (Moment::nth_write(3, "dev-5.jsonl"), &["from step 5\n", "dev: continuing after 2 of 4"]),
        (Moment::writing(format!("state/{PARTIAL}"), weights), &["dev: continuing after 4 of 4"]),
        (Moment::saving(9), &["\ntrain: continuing from step 8\n"]),
        (
            Moment::writing(format!("{PARTIAL}/{PARTIAL}"), weights),
            &["\ntrain: continuing from step 12\n"],
        ),
        (Moment::removing("seed-42/state"), &[]),
        (
            Moment::nth_write(3, "predicting/test.jsonl"),
            &["dev: continuing after 4 of 4", "test: continuing after 2 of 3"],
        ),
        (Moment::writing(PARTIAL, "\n  \"test\": {"), &["test: continuing after 3 of 3"]),
        (Moment::removing("seed-42/predicting"), &[]),
    ];
    let (sandbox, mut expected): (_, &[&str]) = (Sandbox::new(), &[]);
    for (number, (moment, next)) in kills.iter().enumerate() {
        let stderr = sandbox.suffers(KILL, moment, &command(SAVE_ALWAYS));
        expected.iter().for_each(|phrase| assert_says(&stderr, phrase));
        assert!(number < 12 || !stderr.contains("train step"), "it trains again: {stderr}");
        assert!(!sandbox.leftovers().is_empty());
        expected = next;
    }
    assert_ends_as_if_left_alone(&sandbox, "", "already finished");
}

#[test]
fn ctrl_c_and_sigterm_save_and_exit_and_force_keeps_what_they_saved() {
    let sandbox = Sandbox::new();
    let stop =
        |signal, moment| sandbox.suffers(Fault::Signal(signal), &moment, &command("--force"));
    let model = Moment::writing(format!("{PARTIAL}/{PARTIAL}"), r#""format":"pt""#);

    assert_says(
        &stop(SIGINT, Moment::logging("pretrain", 3)),
        "interrupted after pretrain step 3;",
    );
    let stderr = stop(SIGTERM, Moment::logging("train", 2));
    assert_says(&stderr, "pretrain: continuing from step 3\n");
    assert_says(&stderr, "interrupted after train step 2; the same command continues");
    assert_says(&stop(SIGINT, Moment::nth_write(1, "dev-5.jsonl")), "after train step 5;");

    // The state has all the weights, so the pre-training is no longer needed.
    sandbox.succeeds("cache clear pretrain");
    let stderr = sandbox.suffers(KILL, &Moment::logging("train", 8), &command(""));
    assert_says(&stderr, "predict dev: continuing after 1 of 4");
    assert!(!stderr.contains("pretrain step"));
    // Steps since the last save, at the best step, are taken again and logged once.
    assert_says(&stop(SIGTERM, model), "\ntrain: continuing from step 5\n");
    let stderr = stop(SIGINT, Moment::nth_write(1, "predicting/test.jsonl"));
    assert!(stderr.contains("the same command continues") && !stderr.contains("train step"));
    assert_ends_as_if_left_alone(&sandbox, "--force", "predict test: continuing after 1 of 3");
}

#[test]
fn without_space_or_memory_a_run_names_the_remedy_and_keeps_its_last_state() {
    let (sandbox, run) = (Sandbox::new(), command(SAVE_ALWAYS));
    let assert_explains = |stderr: &str, cause, remedy| {
        let error = stderr.lines().last().unwrap();
        ["error: ", cause, remedy].iter().for_each(|phrase| assert_says(error, phrase));
    };
    for moment in
        [Moment::nth_write(1, "data/*.json"), Moment::saving(3), Moment::logging("train", 4)]
    {
        let stderr = sandbox.suffers(Fault::FullDisk, &moment, &run);
        assert_explains(&stderr, "No space left on device", "Make room");
        assert!(!format!("{:?}", sandbox.leftovers()).contains("partial"));
    }

    let mut limited = sandbox.command(&run);
    let limit = libc::rlimit { rlim_cur: 100_000, rlim_max: 100_000 };
    // SAFETY: `setrlimit` is a plain system call, which may be made between fork and exec.
    unsafe {
        limited.pre_exec(move || match libc::setrlimit(libc::RLIMIT_FSIZE, &limit) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    let output = sandbox.output(limited);
    assert_eq!(output.code, Some(1));
    assert_explains(&output.stderr, "last.safetensors: File too large", "`ulimit -f`");

    let mirroring_the_log = Moment::writing(PARTIAL, "brain.Event");
    for (fault, moment, cause) in [
        (Fault::NoTensors, mirroring_the_log, "can't allocate memory"),
        (Fault::NoHeap, Moment::writing(PARTIAL, "\"identity\""), "an allocation failed"),
    ] {
        let stderr = sandbox.suffers(fault, &moment, &run);
        assert_explains(&stderr, cause, "`runtime.activation_checkpointing = true`");
    }
    assert_ends_as_if_left_alone(&sandbox, "", "\ntrain: continuing from step 3\n");
}

#[test]
fn a_state_has_only_the_last_and_the_best_step_and_a_damaged_one_is_named() {
    let sandbox = Sandbox::new();
    sandbox.suffers(KILL, &Moment::logging("train", 12), &command(SAVE_ALWAYS));
    let files = files_of_state(&sandbox);
    assert!(files.len() == 2 && files[0].starts_with("best-") && files[1] == "last.safetensors");

    for (name, (damage, cause)) in itertools::iproduct!(&files, DAMAGES) {
        let path = format!("{RUN}/state/{name}");
        let whole = damage(&sandbox, &path);
        let error = sandbox.fails(1, &command(""));
        assert_says(&error, &path);
        assert_says(&error, cause);
        assert_says(&error, &format!("delete {RUN}/state to start this stage again"));
        assert_eq!(files_of_state(&sandbox), files);
        sandbox.write(&path, whole);
    }
    fs::remove_dir_all(sandbox.path(&format!("{RUN}/state"))).unwrap();
    assert_ends_as_if_left_alone(&sandbox, "", "pretrain: reusing");
}
