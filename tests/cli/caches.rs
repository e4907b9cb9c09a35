//! The cache: damaged, listed, and cleared beside a running job.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use crate::fault::{Fault, Moment, PARTIAL};
use crate::sandbox::{DAMAGES, Sandbox, assert_says, small_document, tiny};

fn run(flags: &str) -> String {
    let short = "--set tasks.qasper={pretrain.steps=1,train.steps=1,data.limit=1}";
    format!("run {} --task qasper --device cpu {short} {flags}", tiny("led-vanilla"))
}

/// The name of the one entry of this kind.
fn entry(sandbox: &Sandbox, kind: &str) -> String {
    let list = sandbox.succeeds("cache list").stdout;
    let line = list.lines().find(|line| line.starts_with(kind));
    line.unwrap_or_else(|| panic!("no {kind} in {list}")).split(' ').next().unwrap().to_owned()
}

#[test]
fn one_changed_bit_or_missing_file_is_found_and_the_remedy_works() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&run("--out first"));
    let assert_is_named = |name: &str| {
        let error = sandbox.fails(1, &run("--out second"));
        assert_says(&error, "the cache is damaged");
        assert_says(&error, &format!("run `docstruct cache clear {name}`"));
        assert_says(&sandbox.succeeds(&format!("cache clear {name}")).stdout, "deleted");
    };

    let data = entry(&sandbox, "bundled");
    let split = format!("cache/data/{data}/content/sample/qasper/qasper-test-v0.3.json");
    fs::remove_file(sandbox.path(&split)).unwrap();
    assert_is_named(&data);

    let stage = entry(&sandbox, "pretrain");
    let weights = format!("cache/stages/{stage}/model.safetensors");
    let mut bytes = fs::read(sandbox.path(&weights)).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write(&weights, bytes);
    assert_is_named(&stage);

    sandbox.succeeds(&run("--out second"));
    let [first, second] = ["first", "second"]
        .map(|out| crate::sweeps::result(&sandbox, &format!("{out}/qasper/seed-42")));
    assert!(first == second);
}

#[test]
fn weights_without_their_hash_are_made_again_and_then_checked() {
    let sandbox = Sandbox::new();
    // The record is written before the weights, and again with their hash.
    let hashing = Moment::writing(format!("pretrain-*/{PARTIAL}"), r#""sha256": ""#);
    sandbox.suffers(Fault::Signal(libc::SIGKILL), &hashing, &run("--out first"));
    let weights = format!("cache/stages/{}/model.safetensors", entry(&sandbox, "pretrain"));
    let whole = sandbox.flip_bit(&weights);
    sandbox.succeeds(&run("--out first"));
    assert!(fs::read(sandbox.path(&weights)).unwrap() == whole);
    sandbox.flip_bit(&weights);
    assert_says(&sandbox.fails(1, &run("--out second")), "the cache is damaged");
}

#[test]
fn killed_while_caching_states_a_probing_run_encodes_only_the_rest() {
    let probing = "run led-control-vanilla --profile quick --task probing --device cpu --out out \
                   --set encoder={checkpoint='checkpoints/bart',max_tokens=2000} \
                   --set tasks.probing={fit.epochs=1,data.limit=1}";
    let (sandbox, left_alone) = (Sandbox::new(), Sandbox::new());
    let third_file = Moment::writing(format!("states-*/{PARTIAL}"), "endpoints").nth(3);
    sandbox.suffers(Fault::Signal(libc::SIGKILL), &third_file, probing);
    assert_says(&sandbox.succeeds(probing).stderr, "encode: 1 of 3 documents");
    assert!(sandbox.leftovers().is_empty());
    left_alone.succeeds(probing);
    let [continued, whole] = [&sandbox, &left_alone]
        .map(|sandbox| fs::read(sandbox.path("out/probing/seed-42/probes.safetensors")).unwrap());
    assert!(continued == whole);

    let folder = format!("cache/stages/{}", entry(&sandbox, "states"));
    let mut files = fs::read_dir(sandbox.path(&folder)).unwrap().map(|file| file.unwrap().path());
    let states = files.find(|path| path.extension().is_some_and(|end| end == "safetensors"));
    let states = states.unwrap().display().to_string();
    for (damage, cause) in DAMAGES {
        let whole = damage(&sandbox, &states);
        let error = sandbox.fails(1, &format!("{probing} --force"));
        assert_says(&error, cause);
        assert_says(&error, "delete it to encode its document again");
        sandbox.write(&states, whole);
    }
}

#[test]
fn clearing_spares_what_a_job_writes_or_has_yet_to_read() {
    let sandbox = Sandbox::new();
    // The job stops during pre-training, and then between the two seeds that share that stage.
    for moment in [Moment::logging("pretrain", 1), Moment::logging("train", 1)] {
        let stop = Fault::Signal(libc::SIGSTOP);
        let mut command = sandbox.command_with(stop, &moment, &run("--seed 1 --seed 2 --force"));
        let job = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (id, mut status) = (job.id() as i32, 0);
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(id, &mut status, libc::WUNTRACED) };
        assert!(libc::WIFSTOPPED(status));
        let [list, cleared] = ["cache list", "cache clear"].map(|command| sandbox.call(command));
        // SAFETY: the child is stopped and has not ended, so the id is still its own.
        unsafe { libc::kill(id, libc::SIGCONT) };
        let output = job.wait_with_output().unwrap();

        assert_eq!([list, cleared].map(|said| said.stdout.matches("in use").count()), [2, 2]);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{stderr}");
        assert_eq!(stderr.matches("pretrain step 1: dev").count(), 1);
        assert_says(&sandbox.succeeds("cache list").stdout, "led-vanilla@quick/qasper");
        assert_eq!(sandbox.succeeds("cache clear").stdout.matches("deleted").count(), 2);
    }
}

#[test]
fn clearing_keeps_an_unfinished_pretraining_unless_asked() {
    let (sandbox, run) = (Sandbox::new(), run("--set tasks.qasper.pretrain.steps=3"));
    let stop = || {
        sandbox.suffers(Fault::Signal(libc::SIGTERM), &Moment::logging("pretrain", 1), &run);
    };
    for asking in ["--all", "pretrain"] {
        stop();
        assert_says(
            &sandbox.succeeds(&format!("cache clear {asking}")).stdout,
            "deleted  pretrain",
        );
    }
    stop();
    assert_says(&sandbox.succeeds("cache list").stdout, "unfinished");
    assert_says(&sandbox.succeeds("cache clear").stdout, "kept     pretrain");
    assert_says(&sandbox.succeeds(&run).stderr, "pretrain: continuing from step 1");
    assert_says(&sandbox.succeeds("cache clear").stdout, "deleted  pretrain");
}

#[test]
fn clearing_deletes_whole_entries_and_nothing_else() {
    let sandbox = Sandbox::new();
    assert_says(&sandbox.succeeds("cache list").stdout, "0 B in <sandbox>/cache");
    let baseline = "run baseline-majority --profile quick --task qasper --device cpu --force";
    sandbox.succeeds(baseline);
    let others = [
        "cache/notes.txt",
        "cache/data/thesis/.lock",
        "cache/data/download-0123456789abcdef/mine.txt",
        "cache/stages/model-0123456789abcdef",
        "elsewhere/.lock",
    ];
    others.iter().for_each(|path| sandbox.write(path, "mine"));
    let link = sandbox.path("cache/stages/pretrain-0123456789abcdef");
    symlink(sandbox.path("elsewhere"), &link).unwrap();
    let name = entry(&sandbox, "bundled");
    symlink(sandbox.path("elsewhere"), sandbox.path(&format!("cache/data/{name}/link"))).unwrap();
    sandbox.write("cache/data/.docstruct-partial-download-fedcba9876543210/content/half", "");

    assert_says(&sandbox.fails(2, "cache clear bundled ../.."), "nothing was deleted");
    sandbox.write(&format!("cache/data/{name}/entry.json"), "{");
    assert_says(&sandbox.fails(2, baseline), &format!("`docstruct cache clear {name}`"));
    assert_says(&sandbox.succeeds("cache clear").stdout, &format!("deleted  {name}\nfreed"));
    assert!(others.iter().all(|path| sandbox.read(path) == "mine") && link.exists());
    assert!(
        !sandbox.path(&format!("cache/data/{name}")).exists() && sandbox.leftovers().is_empty()
    );
}

#[test]
fn in_a_folder_without_a_lock_a_killed_writers_file_goes_after_a_day() {
    let sandbox = Sandbox::new();
    sandbox.write("d.json", small_document().to_string());
    let encode = format!("encode {} d.json --device cpu --out states", tiny("led-vanilla"));
    sandbox.suffers(Fault::Signal(libc::SIGKILL), &Moment::nth_write(1, PARTIAL), &encode);
    assert!(!sandbox.path("states").exists());
    sandbox.succeeds(&encode);
    let [young] = &sandbox.leftovers()[..] else { panic!("its writer might have been alive") };
    let yesterday = SystemTime::now() - Duration::from_secs(25 * 60 * 60);
    File::open(young).unwrap().set_modified(yesterday).unwrap();
    sandbox.succeeds(&encode);
    assert!(sandbox.leftovers().is_empty());
}

#[test]
fn the_hubs_cache_is_where_its_python_client_has_it() {
    let mut sandbox = Sandbox::new();
    sandbox.variables.retain(|(name, _)| name != "HF_HOME");
    let passwd = std::process::Command::new("bash").args(["-c", "echo -n ~"]).env_clear().output();
    let own = String::from_utf8(passwd.unwrap().stdout).unwrap() + "/.cache/huggingface/hub";
    // Each variable is set in addition to the earlier ones.
    for (name, value, folder) in [
        ("HF_HOME", "", &*own),
        ("HOME", "/me", "/me/.cache/huggingface/hub"),
        ("XDG_CACHE_HOME", "/all", "/all/huggingface/hub"),
        ("HF_HOME", "~/hf", "/me/hf/hub"),
        ("HF_HUB_CACHE", "/models", "/models"),
    ] {
        sandbox.variables.push((name.to_owned(), value.to_owned()));
        assert_says(&sandbox.succeeds("doctor").stdout, &format!("hub cache  {folder} ("));
    }
}
