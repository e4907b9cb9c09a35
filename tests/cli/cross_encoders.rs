//! The `bert` backbone and the head `checkpoint`, on tiny checkpoints.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says};

const TINY: &str = "--set encoder.checkpoint=checkpoints/bert --set encoder.max_tokens=32";
const TASKS: [&str; 3] = ["qasper", "evidence-inference", "conditionalqa"];

fn metric_names(sandbox: &Sandbox, run: &str) -> Vec<String> {
    let metrics = sandbox.json(&format!("{run}/seed-42/metrics.json"));
    metrics["dev"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn a_cross_encoder_and_bm25_give_evidence_f1_on_every_task_without_training() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("run baseline-bm25 --profile quick --out bm25");
    let stderr =
        sandbox.succeeds(&format!("run minilm-vanilla --profile quick {TINY} --out out")).stderr;
    // ConditionalQA's scenarios are longer than a whole segment.
    assert_says(&stderr, "questions truncated");
    assert_says(&stderr, "new tensors: none");
    for task in TASKS {
        for out in ["out", "bm25"] {
            assert_eq!(metric_names(&sandbox, &format!("{out}/{task}")), ["evidence_f1"]);
        }
        let records = sandbox.json_lines(&format!("out/{task}/seed-42/predictions-dev.jsonl"));
        assert!(records.iter().all(|record| record["evidence"][0]["score"].is_f64()), "{task}");
    }

    sandbox.write("lamp.md", "# Lamp\n\nIt shines.\n\nIt has a switch.\n\nIt is red.\n");
    let question = ["Why?"; 40].join("␣");
    let ask = format!("out/qasper/seed-42/model lamp.md --question {question} --json");
    let record = sandbox.succeeds(&format!("predict {ask} --top 3")).json();
    assert_eq!(record["evidence"].as_array().unwrap().len(), 3);
    let input = sandbox.succeeds(&format!("inspect {ask}")).json();
    assert_eq!(input["segments"], json!([32, 32, 32, 32]));
    assert!(input["question_cut"].as_u64().unwrap() > 50);
}

#[test]
fn training_tunes_the_checkpoints_own_head() {
    let sandbox = Sandbox::new();
    let best_score = |out: &str, flags: &str| -> Value {
        let run = format!("run minilm-vanilla --profile quick --task qasper {TINY} --out {out}");
        sandbox.succeeds(&format!("{run} --set tasks.qasper.data.limit=2 {flags}"));
        let records = sandbox.json_lines(&format!("{out}/qasper/seed-42/predictions-dev.jsonl"));
        records[0]["evidence"][0]["score"].clone()
    };
    let trained =
        best_score("a", "--set tasks.qasper.train={steps=4,batch=1} --set optimizer.lr=0.03");
    // Few nodes are evidence, so the loss lowers every score.
    assert!(trained.as_f64().unwrap() < best_score("b", "").as_f64().unwrap());

    let pretrain = "--set tasks.qasper.pretrain.steps=1 --set tasks.qasper.input.scope=document --set tasks.qasper.heads.evidence=node-classifier";
    let run = format!("run minilm-vanilla --profile quick --task qasper {TINY} {pretrain}");
    assert_says(&sandbox.fails(2, &run), "set `pretrain = false`");
}

#[test]
fn probes_read_documents_longer_than_the_positions_in_pieces() {
    let sandbox = Sandbox::new();
    let section =
        |number| format!("## Part {number}\n\nWe use the data.\n\nWe train the model.\n\n");
    for number in 0..5 {
        let text = format!("# Paper {number}\n\n{}", (0..6).map(section).collect::<String>());
        sandbox.write(&format!("papers/{number}.md"), text);
    }
    sandbox.write("papers/long.md", format!("# Long\n\n{}", "the data ".repeat(40)));
    let run = |flags: &str| {
        format!(
            "run led-control-vanilla --set encoder=bert {TINY} --out out --force {flags} \
             --set tasks.probing={{data.path='papers',probes=['sibling'],fit.epochs=1}}"
        )
    };
    assert_says(&sandbox.fails(2, &run("")), "`input.scope`");
    for flags in ["--set input.scope=section", "--set input.scope=node --set encoder.randomize={}"]
    {
        let stderr = sandbox.succeeds(&run(flags)).stderr;
        assert_eq!(stderr.matches("left out 0 too long").count(), 2, "{stderr}");
        assert_says(&stderr, "left out 1 too long");
    }
}
