//! No credential is printed or stored, and a model folder holds no local path.

use std::fs;

use walkdir::WalkDir;

use crate::downloads::{serve, whole};
use crate::sandbox::{Sandbox, assert_says};
use crate::urgency::{MODEL, RUN, notes, project};

/// Fails if the name or the bytes of anything under `folder` have `text`.
#[track_caller]
pub fn assert_nowhere(sandbox: &Sandbox, folder: &str, text: &str) {
    for entry in WalkDir::new(sandbox.path(folder)).min_depth(1) {
        let entry = entry.unwrap();
        let bytes = fs::read(entry.path()).unwrap_or_default();
        let all = format!("{}{}", entry.file_name().display(), String::from_utf8_lossy(&bytes));
        assert!(!all.contains(text), "`{text}` is in {}", entry.path().display());
    }
}

#[test]
fn a_url_works_without_its_secrets_being_printed_or_stored() {
    let (server, requests) = serve(|path, _| match path {
        "/all.jsonl?token=SECRET2" => whole(notes(0..20).into()),
        "/all.jsonl?token=SECRET3" => whole(notes(0..25).into()),
        _ => (403, 0, Vec::new()),
    });
    let server = server.replace("//", "//SECRET0:SECRET1@");
    let url = |token: u8| format!("{server}/all.jsonl?token=SECRET{token}");
    let mut sandbox = project();
    sandbox.variables.push(("HF_TOKEN".to_owned(), "SECRET5".to_owned()));
    let said = |code: i32, command: &str| {
        let output = sandbox.call(command);
        let text = output.stdout + &output.stderr;
        assert!(output.code == Some(code) && !text.contains("SECRET"), "{command}: {text}");
        text
    };
    let set = format!("--set tasks.own.data.path={}", url(2));
    for command in ["check own.toml", "run own.toml --dry-run"] {
        assert_says(&said(0, &format!("{command} {set}")), "/all.jsonl?token=***");
    }
    said(0, &format!("run own.toml {set}"));
    assert_says(&said(0, &format!("run {RUN}/recipe.toml --out runs/own")), "already finished");
    said(0, &format!("evaluate {MODEL}"));
    assert_eq!(requests.lock().unwrap().len(), 1);
    said(0, "cache list");

    assert_says(&said(1, &format!("run own.toml --set tasks.own.data.path={}", url(4))), "403");
    said(2, &format!("run own.toml {}", url(2)));
    said(2, &format!("run own.toml --set encoder.checkpoint={}", url(2)));
    said(2, "convert SECRET5.md");
    said(2, "doctor SECRET5");
    // The line is so long that the excerpt starts within the URL.
    let long = format!("{}{}SECRET", url(2), "x".repeat(300));
    sandbox.write("wrong.toml", format!("tasks.own.data = {{ path = '{long}', limt = 3 }}"));
    assert_says(&said(2, "check wrong.toml"), "token=***', limt");

    // The two URLs differ only in a secret.
    let grid = format!("tasks.own.data.path = ['{}', '{}']", url(2), url(3));
    sandbox.write("s.toml", format!("recipes = ['own.toml']\n[grid]\n{grid}"));
    said(0, "sweep s.toml --out runs/sweep");
    let files = WalkDir::new(sandbox.path("runs/sweep")).sort_by_file_name().into_iter().flatten();
    let manifests = files.filter(|file| file.file_name() == "manifest.json");
    let manifests = manifests.map(|file| sandbox.json(file.path().to_str().unwrap()));
    let sizes: Vec<_> = manifests.map(|it| it["data"]["examples"]["test"].clone()).collect();
    assert_eq!(sizes, [4, 5]);
    for folder in ["runs", "cache"] {
        assert_nowhere(&sandbox, folder, "SECRET");
    }
    said(0, "cache clear");
    assert_says(&said(2, &format!("evaluate {MODEL}")), "give the whole URL again");
    let scores = said(0, &format!("evaluate {MODEL} --data {}", url(2)));
    assert_says(&scores, "test: left out 12 examples that the model was trained on");
}

#[test]
fn a_token_in_a_urls_path_is_not_printed_or_stored() {
    const TOKEN: &str = "k3x9q0w7m2zt5hb";
    let (server, requests) = serve(|_, _| whole(notes(0..20).into()));
    let sandbox = project();
    let path = format!("tasks.own.data.path = '{server}/s/{TOKEN}/{TOKEN}.jsonl'");
    sandbox.write("shared.toml", format!("extends = 'own.toml'\n{path}"));
    sandbox.write("s.toml", "recipes = ['shared.toml']");
    let mut said = String::new();
    for command in [
        "check shared.toml",
        "run shared.toml --out runs/own",
        &format!("evaluate {MODEL}"),
        "sweep s.toml --out runs/sweep",
        "cache list",
    ] {
        let output = sandbox.succeeds(command);
        said.extend([output.stdout, output.stderr]);
    }
    assert!(said.contains("/s/***/***.jsonl") && !said.contains(TOKEN), "{said}");
    assert_eq!(*requests.lock().unwrap(), [format!("/s/{TOKEN}/{TOKEN}.jsonl")]);
    for folder in ["runs", "cache"] {
        assert_nowhere(&sandbox, folder, TOKEN);
    }
}

#[test]
fn a_model_holds_no_local_path_and_says_when_it_needs_one() {
    let sandbox = project();
    sandbox.succeeds("run own.toml");
    let folder = sandbox.path("").canonicalize().unwrap();
    assert_nowhere(&sandbox, MODEL, folder.file_name().unwrap().to_str().unwrap());
    assert!(!sandbox.read(&format!("{MODEL}/docstruct.json")).contains("\"/"));
    let scores = sandbox.succeeds(&format!("evaluate {MODEL}")).json();

    fs::rename(sandbox.path(MODEL), sandbox.path("moved")).unwrap();
    assert_says(&sandbox.fails(2, "evaluate moved"), "does not record where `all.jsonl` is");
    fs::rename(sandbox.path("own.toml"), sandbox.path("recipe.toml")).unwrap();
    assert_eq!(sandbox.succeeds("evaluate moved").json(), scores);
}
