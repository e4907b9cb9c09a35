//! The probing task on tiny checkpoints.

use std::collections::HashMap;
use std::fs;

use docstruct::tch::Tensor;
use serde_json::{Value, json};

use crate::fault::{Fault, Moment, PARTIAL};
use crate::sandbox::{Sandbox, assert_says, itg, small_document};

const RUN: &str = "out/probing/seed-42";

/// The sample's articles have about 1,000 tokens of the tiny vocabularies.
fn probing(recipe: &str, flags: &str) -> String {
    let checkpoint = if recipe.starts_with("longt5") { "longt5-tglobal" } else { "bart" };
    let encoder =
        format!("--set encoder.checkpoint=checkpoints/{checkpoint} --set encoder.max_tokens=2000");
    format!(
        "run {recipe} --profile quick --task probing --device cpu --out out --force {encoder} {flags}"
    )
}

fn encoded_documents(sandbox: &Sandbox, run: &str) -> Value {
    sandbox
        .json_lines(&format!("{run}/log.jsonl"))
        .into_iter()
        .find(|line| line["stage"] == "encode")
        .unwrap()["documents"]
        .take()
}

#[test]
fn each_document_is_encoded_once_for_all_seeds_and_splits() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&probing("led-control-vanilla", "--seed 42 --seed 1"));
    assert_eq!([RUN, "out/probing/seed-1"].map(|run| encoded_documents(&sandbox, run)), [10, 0]);
    let first = sandbox.read(&format!("{RUN}/probes.json"));
    sandbox.succeeds(&probing("led-control-vanilla", ""));
    assert_eq!(
        (encoded_documents(&sandbox, RUN), sandbox.read(&format!("{RUN}/probes.json"))),
        (json!(0), first)
    );
    sandbox.succeeds(&probing("led-control-vanilla", "--set tasks.probing.data.resplit.seed=1"));
    assert_eq!(encoded_documents(&sandbox, RUN), 0);
}

#[test]
fn stopped_fitting_continues_to_the_same_probes() {
    let (sandbox, left_alone) = (Sandbox::new(), Sandbox::new());
    let run = probing(
        "led-emb-depth",
        "--set runtime.save_minutes=0 --set tasks.probing={pretrain=false,data.limit=3,\
         probes=['node_type','sibling'],fit={epochs=3,batch=1,train_tables=true}}",
    );
    let saving = |epochs: usize, batches: usize| {
        Moment::writing(
            format!("state/{PARTIAL}"),
            format!(r#"epochs\":{epochs},\"batches\":{batches}"#),
        )
    };
    let said = sandbox.suffers(Fault::Signal(libc::SIGTERM), &saving(1, 1), &run);
    assert_says(&said, "interrupted after fitting the probes for 1 epoch and 1 step");
    let said = sandbox.suffers(Fault::Signal(libc::SIGKILL), &saving(2, 1), &run);
    assert_says(&said, "probe: continuing after 1 epoch and 1 step");
    let predicting = Moment::nth_write(1, "predicting/test.jsonl");
    let said = sandbox.suffers(Fault::Signal(libc::SIGKILL), &predicting, &run);
    assert_says(&said, "probe: continuing after 2 epochs and 0 steps");
    assert_says(&sandbox.succeeds(&run).stderr, "predict dev: continuing after");
    assert!(sandbox.leftovers().is_empty());
    left_alone.succeeds(&run);
    for file in ["probes.safetensors", "probes.json", "predictions-dev.jsonl", "metrics.json"] {
        let [continued, whole] =
            [&sandbox, &left_alone].map(|it| fs::read(it.path(&format!("{RUN}/{file}"))).unwrap());
        assert!(continued == whole, "{file}");
    }
}

#[test]
fn controls_get_the_same_examples_but_states_of_their_own() {
    let sandbox = Sandbox::new();
    for model in ["led", "longt5"] {
        let (mut examples, mut mixes) = (Vec::new(), Vec::new());
        for recipe in ["control-vanilla", "control-atomic", "control-random", "emb-depth-tok-type"]
        {
            sandbox.succeeds(&probing(
                &format!("{model}-{recipe}"),
                "--set tasks.probing.fit.epochs=2",
            ));
            assert_eq!(encoded_documents(&sandbox, RUN), 10);
            let mut record = sandbox.json_lines(&format!("{RUN}/predictions-test.jsonl")).remove(0);
            let asked = record["custom"]["structural"].as_array_mut().unwrap();
            asked.iter_mut().for_each(|example| example["predicted"] = Value::Null);
            examples.push(asked.clone());
            mixes.push(
                sandbox.json(&format!("{RUN}/probes.json"))["probes"]["sibling"]["layer_weights"]
                    .to_string(),
            );
        }
        assert!(!examples[0].is_empty() && examples.iter().all(|asked| *asked == examples[0]));
        assert!(itertools::Itertools::all_unique(&mut mixes.iter()));
    }
}

#[test]
fn depth_tokens_give_the_depth_away_and_the_report_adds_up() {
    let sandbox = Sandbox::new();
    let flags = "--set tasks.probing.pretrain=false --set tasks.probing.fit={epochs=60,patience=60,optimizer.lr=0.05}";
    let accuracy = |recipe, more: &str| {
        sandbox.succeeds(&probing(recipe, &format!("{flags} {more}")));
        sandbox.json(&format!("{RUN}/metrics.json"))["test"]["node_type"].as_f64().unwrap()
    };
    // New T5 tables are far larger than the tiny token embeddings, so the states are mostly structure.
    let (plain, infused) = (
        accuracy("longt5-vanilla", ""),
        accuracy("longt5-emb-depth", "--set infusion.emb=['depth','type']"),
    );
    assert!(plain < infused && infused > 0.95, "{plain} {infused}");

    let report = sandbox.json(&format!("{RUN}/probes.json"))["probes"].take();
    assert_eq!(report["node_type"]["accuracy"], infused);
    assert_eq!(report["sibling"]["majority"], 0.5);
    let tested: usize = sandbox
        .json_lines(&format!("{RUN}/predictions-test.jsonl"))
        .iter()
        .map(|record| record["custom"]["sibling"].as_array().unwrap().len())
        .sum();
    assert_eq!(report["sibling"]["labels"]["true"]["test"], tested / 2);
    let weights = report["sibling"]["layer_weights"].as_array().unwrap();
    assert!(
        weights.len() == 2
            && (weights.iter().filter_map(Value::as_f64).sum::<f64>() - 1.0).abs() < 1e-6
    );
}

#[test]
fn a_probe_stops_when_patience_runs_out_and_keeps_its_best_epoch() {
    let sandbox = Sandbox::new();
    let weights = |epochs: u64| {
        let fit = format!(
            "--set tasks.probing.probes=['sibling'] --set tasks.probing.fit={{epochs={epochs},patience=3,optimizer.lr=0.3}}"
        );
        sandbox.succeeds(&probing("led-control-vanilla", &fit));
        fs::read(sandbox.path(&format!("{RUN}/probes.safetensors"))).unwrap()
    };
    let kept = weights(50);
    let log = sandbox.json_lines(&format!("{RUN}/log.jsonl"));
    let losses: Vec<_> = log
        .iter()
        .filter_map(|line| Some((line["dev"]["loss"].as_f64()?, line["epoch"].as_u64()?)))
        .collect();
    let &(_, best) = losses.iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    assert_eq!(losses.len() as u64, best + 3);
    assert!(kept == weights(best));
}

#[test]
fn an_atomic_node_is_encoded_as_a_document_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.write("whole.json", small_document().to_string());
    sandbox.write("last.json", itg(&[("article-title", "The end.", 0)]).to_string());
    let [atomic, alone] = [("atomic", "whole"), ("vanilla", "last")].map(|(control, document)| {
        sandbox.succeeds(&format!("encode led-control-{control} {document}.json --set encoder.checkpoint=checkpoints/bart --device cpu --out e"));
        let tensors: HashMap<_, _> = Tensor::read_safetensors(sandbox.path("e")).unwrap().into_iter().collect();
        let [start, end] = [0, 1].map(|side| tensors["node_spans"].get(-1).int64_value(&[side]));
        tensors["hidden"].slice(0, start, end, 1)
    });
    assert!(atomic.allclose(&alone, 1e-5, 1e-5, false));
}

#[test]
fn a_corpus_mixes_formats_and_counts_what_it_leaves_out() {
    let sandbox = Sandbox::new();
    let article = |number| {
        sandbox.read(&format!("sample/evidence-inference/xml_files/PMC9000000{number}.nxml"))
    };
    let mut long = itg(&[("article-title", "Long", 0), ("p", &"word ".repeat(2000), 0)]);
    long["prefix"] = "long".into();
    sandbox.write("elsewhere/b.xml", article(2));
    let lines = [
        small_document(),
        long,
        json!({"path": "../elsewhere/b.xml"}),
        json!({"id": "c", "format": "JATS", "text": article(3)}),
    ];
    sandbox.write("corpus/more.jsonl", lines.map(|line| format!("{line}\r\n")).concat());
    sandbox.write("corpus/deep/a.NXML", article(1));
    sandbox.write("corpus/notes.csv", "");
    sandbox.write("corpus/guide.md", "# Guide\n\n## Use\n\nOpen it.");
    sandbox.write("corpus/README.md", "A corpus.");
    let strays = [("empty.md", ""), ("package.json", "{}"), ("sitemap.xml", "<urlset/>")];
    strays.iter().for_each(|(name, text)| sandbox.write(&format!("corpus/{name}"), text));
    sandbox.write("corpus/backup.tgz", "no archive");
    let command = probing(
        "led-control-atomic",
        "--set tasks.probing.data={path='corpus',resplit=false} --set tasks.probing.fit.epochs=1",
    );
    let log = sandbox.succeeds(&command).stderr;
    assert_says(&log, "train: 5 documents; left out 1 too long");
    assert_says(&log, "left out 2 files in no known format");
    assert!(strays.iter().all(|(name, _)| log.matches(name).count() == 1), "{log}");
    assert_says(&log, "left out 1 file about the folder");

    sandbox.write("corpus/a.xml", article(4));
    assert_says(&sandbox.fails(2, &command), "two documents have the id `a`");
    sandbox.write("corpus/more.jsonl", "\n{\"text\": \"x\"}");
    assert_says(&sandbox.fails(2, &command), "more.jsonl:2: expected an ITG document");
}

#[test]
fn a_document_at_the_limit_is_kept_or_left_out_under_every_infusion_alike() {
    let sandbox = Sandbox::new();
    sandbox.write("corpus/d.json", small_document().to_string());
    let inspect =
        "inspect led-tok-type corpus/d.json --json --set encoder.checkpoint=checkpoints/bart";
    let tokens = sandbox.succeeds(inspect).json()["input_ids"].as_array().unwrap().len();
    for (recipe, (limit, code)) in
        itertools::iproduct!(["led-vanilla", "led-tok-type"], [(tokens, 0), (tokens - 1, 2)])
    {
        let task = "{pretrain=false,data.path='corpus',data.resplit=false,fit.epochs=1}";
        let flags = format!("--set tasks.probing={task} --set encoder.max_tokens={limit}");
        let output = sandbox.call(&probing(recipe, &flags));
        assert_eq!(output.code, Some(code), "{recipe} at {limit}: {}", output.stderr);
    }
}

#[test]
fn a_probe_that_cannot_learn_stops_the_run() {
    let sandbox = Sandbox::new();
    let flat = itg(&[("article-title", "Flat", 0), ("p", "Alone.", 0)]);
    sandbox.write("corpus/d.json", flat.to_string());
    let without_dev = "--set tasks.probing.data.resplit=false";
    let flags = format!("{without_dev} --set tasks.probing.data.path=corpus");
    assert_says(&sandbox.fails(2, &probing("led-vanilla", &flags)), "`position` finds no example");
    assert!(!sandbox.path("out").exists(), "it pre-trained first");

    let flags = format!("{without_dev} --set tasks.probing.fit.optimizer.lr=1e30");
    let message = sandbox.fails(1, &probing("led-control-vanilla", &flags));
    assert_says(&message, "lower `fit.optimizer.lr`");
}

#[test]
fn the_published_profile_trains_each_probes_own_tables_through_the_frozen_encoder() {
    let sandbox = Sandbox::new();
    let tensors = |file: &str| -> HashMap<_, _> {
        Tensor::read_safetensors(sandbox.path(&format!("{RUN}/{file}")))
            .unwrap()
            .into_iter()
            .collect()
    };
    let run = |flags: &str| {
        let task = "{pretrain=false,probes=['node_type','sibling'],data.limit=2,fit.epochs=1}";
        sandbox.succeeds(&probing("led-emb-type", &format!("--set tasks.probing={task} {flags}")));
        (tensors("probes.safetensors"), tensors("model/model.safetensors"))
    };
    let (frozen, encoder) = run("");
    assert!(frozen.keys().all(|name| !name.contains("infusion")));

    let (trained, same_encoder) = run("--profile published");
    assert!(encoder.iter().all(|(name, tensor)| tensor.equal(&same_encoder[name])));
    let [first, second] =
        ["node_type", "sibling"].map(|probe| &trained[&format!("{probe}.infusion.type.weight")]);
    // Each of Adam's two steps moves a weight by at most about the learning rate, 0.001.
    let moved = (first - &encoder["infusion.type.weight"]).abs().max().double_value(&[]);
    assert!((0.001..0.0025).contains(&moved) && !first.equal(second), "{moved}");

    let (recomputed, _) = run("--profile published --set runtime.activation_checkpointing=true");
    assert!(recomputed["node_type.infusion.type.weight"].allclose(first, 0.0, 1e-4, false));
}
