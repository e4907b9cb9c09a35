//! Data and checkpoints from a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use flate2::write::GzEncoder;
use walkdir::WalkDir;

use crate::sandbox::{Sandbox, assert_says, project, small_document};

/// A status, the length to announce, and the bytes that are really sent.
type Reply = (u16, usize, Vec<u8>);

pub fn whole(body: Vec<u8>) -> Reply {
    (200, body.len(), body)
}

/// Answers by `reply(path, earlier requests)`. Returns its URL and the paths asked for.
pub fn serve(
    reply: impl Fn(&str, usize) -> Reply + Send + 'static,
) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, requests) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), requests.clone());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let (status, length, body) = reply(path, seen.lock().unwrap().len());
            seen.lock().unwrap().push(path.to_owned());
            // The hub names the commit and a hash of the file in these two headers.
            let hub = format!("X-Repo-Commit: {}\r\nETag: \"{length:040}\"", "c".repeat(40));
            write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n{hub}\r\n\r\n").unwrap();
            if head[0].starts_with("GET") {
                stream.write_all(&body).unwrap();
            }
        }
    });
    (url, requests)
}

fn archive(splits: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    for split in splits {
        let name = format!("qasper-{split}-v0.3.json");
        builder.append_path_with_name(project("recipes/sample/qasper").join(&name), name).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn baseline_on(path: &str) -> String {
    format!(
        "run baseline-majority --task qasper --device cpu --out out --set tasks.qasper.data.path={path}"
    )
}

#[test]
fn urls_archives_and_folders_are_the_same_data_and_a_url_is_fetched_once() {
    let (url, requests) = serve(|path, _| {
        whole(archive(if path == "/a.tgz" { &["train", "dev"] } else { &["test"] }))
    });
    let sandbox = Sandbox::new();
    sandbox.succeeds(&baseline_on("sample/qasper"));
    sandbox.write("all.tar.gz", archive(&["train", "dev", "test"]));
    sandbox.write("downloads/a.tgz", archive(&["train", "dev"]));
    sandbox.write("downloads/b.tgz", archive(&["test"]));
    let urls = format!("['{url}/a.tgz','{url}/b.tgz']");
    for path in [&urls, &urls, "all.tar.gz", "downloads"] {
        // A run is known by the hash of its examples.
        assert_says(&sandbox.succeeds(&baseline_on(path)).stderr, "already finished");
    }
    assert_eq!(*requests.lock().unwrap(), ["/a.tgz", "/b.tgz"]);
}

#[test]
fn a_zip_archive_is_named_as_the_cause_and_not_downloaded() {
    let (url, requests) = serve(|_, _| whole(Vec::new()));
    let sandbox = Sandbox::new();
    sandbox.write("Data.ZIP", b"PK\x05\x06");
    let remote = format!("'{url}/main.zip?dl=1'");
    for (path, flag) in itertools::iproduct!(["Data.ZIP", &remote], ["", " --dry-run"]) {
        let error = sandbox.fails(2, &(baseline_on(path) + flag));
        assert_says(&error, "ZIP archives are not read; unpack it");
    }
    assert!(requests.lock().unwrap().is_empty());
}

#[test]
fn a_failed_download_leaves_nothing_for_the_next_try_to_trip_on() {
    let (url, _) = serve(|_, earlier| {
        let body = archive(&["train", "dev", "test"]);
        match earlier {
            0 => (404, 0, Vec::new()),
            1 => (200, body.len(), body[..body.len() / 2].to_vec()),
            2 => whole(b"<html>Please log in</html>".to_vec()),
            _ => whole(body),
        }
    });
    let (sandbox, command) = (Sandbox::new(), baseline_on(&format!("{url}/all.tgz")));
    for cause in ["404", "the download broke off", "not a whole archive"] {
        let error = sandbox.fails(1, &command);
        assert_says(&error, cause);
        assert_says(&error, &format!("cannot download {url}/all.tgz"));
    }
    assert_says(&sandbox.succeeds(&command).stdout, "answer_f1");
}

fn with_hub(url: String) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox
        .variables
        .extend([("HF_ENDPOINT".to_owned(), url), ("HF_HUB_OFFLINE".to_owned(), "0".to_owned())]);
    sandbox
}

#[test]
fn a_refused_checkpoint_names_the_other_route_and_nothing_is_substituted() {
    for (recipe, status, route) in
        [("led-vanilla", 403, "facebook/bart-base"), ("longt5-vanilla", 404, "not Google's LongT5")]
    {
        let (url, requests) = serve(move |_, _| (status, 0, Vec::new()));
        let error = with_hub(url).fails(2, &format!("run {recipe} --device cpu"));
        assert_says(&error, "the hub refused the checkpoint");
        assert_says(&error, route);
        assert!(requests.lock().unwrap().iter().all(|path| path.ends_with("config.json")));
    }
}

/// The file at the end of `path` in a tiny checkpoint.
fn file_of(checkpoint: &str, path: &str) -> Reply {
    let folder = project("tests/fixtures/checkpoints").join(checkpoint);
    fs::read(folder.join(path.rsplit('/').next().unwrap())).map_or((404, 0, Vec::new()), whole)
}

#[test]
fn a_cached_checkpoint_needs_no_hub_and_leaves_the_cache_as_it_is() {
    let refusal = Arc::new(Mutex::new(None));
    let status = refusal.clone();
    let (url, requests) = serve(move |path, _| match *status.lock().unwrap() {
        Some(status) => (status, 0, Vec::new()),
        None => file_of("led-bin", path),
    });
    let mut sandbox = with_hub(url);
    sandbox.write("d.json", small_document().to_string());
    let encode = |sandbox: &Sandbox, flags: &str| {
        sandbox.succeeds(&format!(
            "encode led-vanilla d.json --set encoder.max_tokens=99 --device cpu --out e {flags}"
        ));
        fs::read(sandbox.path("e")).unwrap()
    };
    let expected = encode(&sandbox, "--set encoder.checkpoint=checkpoints/led");
    assert!(encode(&sandbox, "") == expected);

    // Another program's cache need not know which files the repository lacks.
    let cache = sandbox.path("hub/hub");
    fs::remove_dir_all(cache.join("models--allenai--led-base-16384/.no_exist")).unwrap();
    let stamps = || -> Vec<_> {
        let entries = WalkDir::new(&cache).sort_by_file_name().into_iter().map(Result::unwrap);
        entries.map(|it| (it.metadata().unwrap().modified().unwrap(), it.into_path())).collect()
    };
    let before = stamps();
    requests.lock().unwrap().clear();
    for status in [401, 403, 429] {
        *refusal.lock().unwrap() = Some(status);
        assert!(encode(&sandbox, "") == expected);
    }
    sandbox.variables.push(("HF_HUB_OFFLINE".to_owned(), "1".to_owned()));
    assert!(encode(&sandbox, "") == expected);
    assert!(requests.lock().unwrap().is_empty() && stamps() == before);
}

#[test]
fn a_pinned_revision_is_fetched_with_its_shards_and_recorded() {
    let commit = "c".repeat(40);
    let (url, requests) = serve(|path, _| {
        let name = path.rsplit('/').next().unwrap();
        match fs::read(project("tests/fixtures/expected/variants/shards").join(name)) {
            _ if path.contains("/main/") || path.contains("/v9/") => (404, 0, Vec::new()),
            Ok(shard) => whole(shard),
            Err(_) if name == "model.safetensors" => (404, 0, Vec::new()),
            Err(_) => file_of("t5", path),
        }
    });
    let sandbox = with_hub(url);
    let run = |checkpoint: &str| {
        format!(
            "run longt5-vanilla --profile quick --task qasper --device cpu --out out \
             --set tasks.qasper={{pretrain=false,train.steps=1,data.limit=1}} --set encoder.checkpoint={checkpoint}"
        )
    };
    assert_says(&sandbox.fails(2, &run("me/tiny@v9")), "refused the checkpoint `me/tiny@v9`");
    assert_says(&sandbox.fails(2, &run("me/tiny@")), "needs a branch, tag or commit");
    sandbox.succeeds(&run("me/tiny@refs/pr/1"));
    assert_eq!(sandbox.json("out/qasper/seed-42/manifest.json")["checkpoint"]["commit"], commit);
    requests.lock().unwrap().clear();
    for revision in ["refs/pr/1", &commit] {
        assert_says(
            &sandbox.succeeds(&run(&format!("me/tiny@{revision}"))).stderr,
            "already finished",
        );
    }
    assert!(requests.lock().unwrap().is_empty());
}

#[test]
fn a_checkpoint_that_breaks_off_or_is_damaged_in_the_hubs_cache_has_a_remedy_that_works() {
    let is_cut = Arc::new(Mutex::new(true));
    let cut = is_cut.clone();
    let (url, _) = serve(move |path, _| {
        let (status, length, mut body) = file_of("led", path);
        if path.ends_with("model.safetensors") && *cut.lock().unwrap() {
            body.truncate(999);
        }
        (status, length, body)
    });
    let mut sandbox = with_hub(url);
    sandbox.write("d.json", small_document().to_string());
    let encode = "encode led-vanilla d.json --set encoder.max_tokens=99 --device cpu --out e";
    assert_says(&sandbox.fails(1, encode), "Run the command again");
    sandbox.variables.push(("HF_HUB_OFFLINE".to_owned(), "1".to_owned()));
    assert_says(&sandbox.fails(2, encode), "HF_HUB_OFFLINE forbids a download");
    sandbox.variables.pop();
    *is_cut.lock().unwrap() = false;
    sandbox.succeeds(encode);

    let repository = "hub/hub/models--allenai--led-base-16384";
    sandbox.cut_off(&format!("{repository}/snapshots/{}/model.safetensors", "c".repeat(40)));
    assert_says(&sandbox.fails(2, encode), &format!("delete {repository} to download it again"));
    fs::remove_dir_all(sandbox.path(repository)).unwrap();
    sandbox.succeeds(encode);
}

#[test]
fn a_job_waits_for_another_that_is_slow_to_download_the_same_checkpoint() {
    let config = file_of("led", "config.json").1;
    let (url, _) = serve(|path, _| file_of("led", path));
    let sandbox = with_hub(url);
    sandbox.write("d.json", small_document().to_string());
    // Another docstruct holds the first, and Python's client the second.
    let locks = ["docstruct".to_owned(), format!("{config:040}")].map(|name| {
        let lock = format!("hub/hub/.locks/models--allenai--led-base-16384/{name}.lock");
        sandbox.write(&lock, "");
        let other = fs::File::open(sandbox.path(&lock)).unwrap();
        other.lock().unwrap();
        other
    });

    let mut command = sandbox.command("inspect led-vanilla d.json --set encoder.max_tokens=99");
    let mut job = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(job.stderr.take().unwrap()).lines();
    for other in locks {
        assert_says(&lines.next().unwrap().unwrap(), "waiting for another process that downloads");
        other.unlock().unwrap();
    }
    assert!(job.wait().unwrap().success());
}

#[test]
fn a_pattern_after_a_url_picks_files_of_the_archive() {
    let (url, requests) = serve(|_, _| whole(archive(&["train", "dev", "test"])));
    let sandbox = Sandbox::new();
    assert_says(
        &sandbox.succeeds(&baseline_on(&format!("{url}/a.tgz#*-t*.json"))).stderr,
        "no dev split; test 6",
    );
    assert_eq!(*requests.lock().unwrap(), ["/a.tgz"]);
}

#[test]
fn a_download_that_announces_too_much_is_not_started() {
    let (url, _) = serve(|_, _| (200, 17 << 30, Vec::new()));
    let error = Sandbox::new().fails(2, &baseline_on(&format!("{url}/all.tgz")));
    assert_says(&error, "all.tgz");
    assert_says(&error, "more than 16 GiB");
}

#[test]
fn xml_fetches_no_dtd_and_no_entity() {
    let (url, requests) = serve(|_, _| whole(b"fetched".to_vec()));
    let sandbox = Sandbox::new();
    sandbox.write("private.txt", "private");
    let entities = format!(
        "<!ENTITY % more SYSTEM '{url}/more'><!ENTITY far SYSTEM '{url}/far'>\
         <!ENTITY near SYSTEM 'private.txt'><!ENTITY a 'aaaa'><!ENTITY b '&#38;a;&#38;a;'>"
    );
    let article = |text: &str| {
        format!(
            "<!DOCTYPE article SYSTEM '{url}/a.dtd' [{entities}]><article><body><p>{text}</p></body></article>"
        )
    };
    sandbox.write("d.xml", article("plain"));
    assert_eq!(
        sandbox.succeeds("convert d.xml --to outline").stdout,
        "[article-title]\n  [p] plain\n"
    );
    for entity in ["&far;", "&near;", "&b;"] {
        sandbox.write("d.xml", article(entity));
        assert_says(&sandbox.fails(2, "convert d.xml"), &format!("`{entity}` are not expanded"));
    }
    assert!(requests.lock().unwrap().is_empty());
}
