//! What the tables and figures show.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Workspace, assert_says};

fn texts(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(svg).unwrap();
    let texts = document.descendants().filter(|node| node.has_tag_name("text"));
    texts.map(|node| node.text().unwrap_or_default().trim().to_owned()).collect()
}

#[test]
fn table_2_marks_the_two_best_and_names_missing_seeds() {
    let workspace = Workspace::new();
    workspace.seeds("led-tok-type", &[0.40, 0.42, 0.44]);
    workspace.seeds("led-vanilla", &[0.30, 0.31, 0.35]);
    workspace.seeds("led-tok-sep", &[0.39, 0.41]);
    workspace.seeds("led-vanilla@quick", &[0.9]);
    workspace.write("runs/led-tok-sep/qasper/seed-3/manifest.json", "{}");
    let markdown = workspace.report(&["runs"]);
    for line in [
        "- Warning: Unfinished, and so left out: runs/led-tok-sep/qasper/seed-3.",
        "| vanilla | 32.00 ± 2.65 |\n| tok-sep | <ins>40.00</ins> ± 1.41",
        "(a) |\n| tok-type | **42.00** ± 2.00",
        "- (a) 2 seeds.",
        "### Table 2: Downstream tasks (runs @quick)",
    ] {
        assert_says(&markdown, line);
    }
    let latex = workspace.read("out/tables.tex");
    assert_says(&latex, "tok-type & \\textbf{42.00}{\\scriptsize\\,$\\pm$\\,2.00}");
    assert_says(&latex, "\\underline{40.00}");
    assert_says(&workspace.read("out/report.html"), "<b>42.00</b> <small>± 2.00</small>");
}

#[test]
fn sdhgs_tables_take_each_group_from_the_split_that_has_scores() {
    let workspace = Workspace::new();
    let metrics = |value: f64| json!({ "answer_em": value, "conditional_f1": value / 2.0 });
    for (recipe, base) in
        [("fid", 0.2), ("sdhg", 0.4), ("sdhg-flat", 0.3), ("sdhg-no-discourse", 0.1)]
    {
        let folder =
            workspace.run(recipe, "conditionalqa", 1, json!({ "dev": metrics(base), "test": {} }));
        let group =
            |gain| json!({ "examples": 7, "mean": 1181.6, "metrics": metrics(base + gain) });
        let dev = json!({ "yesno": group(0.1), "words-low": group(0.2), "words-high": group(0.3) });
        workspace.write(
            &format!("{folder}/breakdown.json"),
            json!({ "format": 1, "dev": dev, "test": {} }),
        );
    }
    let markdown = workspace.report(&["runs"]);
    for line in [
        "ConditionalQA, dev split.",
        "| Yes/no | fid | 30.00 | – | – | 15.00 |\n| Yes/no | sdhg | **50.00** | – | – | **25.00** |\n| Overall | fid | 20.00 |",
        "Fewer words (mean 1182, 7 questions): F1 with conditions",
        "| fid | – | 20.00 | – | 25.00 |",
    ] {
        assert_says(&markdown, line);
    }
    assert_eq!(
        workspace.cells("table-4", &["recipe", "mean"])[..3],
        ["sdhg-no-discourse 10.00", "sdhg-no-discourse 5.00", "sdhg 40.00"]
    );
    assert_eq!(workspace.cells("table-8", &["recipe", "mean"])[0], "sdhg-flat 30.00");
    assert!(!markdown.contains("Table 6"), "no run has its groups");
    assert_eq!(
        workspace.cells("comparisons", &["baseline", "split"]),
        [&["fid dev"; 2][..], &["sdhg dev"; 4]].concat()
    );
}

#[test]
fn probes_give_the_figures_and_the_correlations() {
    let workspace = Workspace::new();
    let rows =
        [("vanilla", 0.5, [0.1, 0.3]), ("tok-sep", 0.6, [0.3, 0.5]), ("tok-type", 0.7, [0.2, 0.4])];
    for (infusion, accuracy, scores) in rows {
        workspace.seeds(&format!("led-{infusion}"), &scores);
        workspace.run(
            &format!("led-{infusion}"),
            "probing",
            1,
            json!({ "test": { "sibling": accuracy } }),
        );
    }
    for (seed, weights) in [(1, [0.1, 0.9]), (2, [0.44, 0.56])] {
        let folder = workspace.run(
            "led-control-atomic",
            "probing",
            seed,
            json!({ "test": { "sibling": 0.4 } }),
        );
        let probes = json!({ "format": 1, "probes": { "sibling": { "layer_weights": weights } } });
        workspace.write(&format!("{folder}/probes.json"), probes);
    }
    workspace.report(&["runs"]);

    // By hand: 0.02 / sqrt(0.04 × 0.1) over the six runs, and 0.01 / sqrt(0.02 × 0.02) over the
    // means.
    for (file, r) in [("correlations", 0.1_f64.sqrt()), ("correlations-of-means", 0.5)] {
        assert_eq!(
            workspace.cells(file, &["model", "dataset", "metric", "probe"]),
            ["led qasper answer_f1 sibling"]
        );
        assert!((workspace.records(file)[0]["r"].parse::<f64>().unwrap() - r).abs() < 1e-12);
    }
    for (figure, shown) in [
        ("figure-4", ["control-atomic", "Sibling"]),
        ("figure-6", ["tok-sep", "tok-type"]),
        ("figure-7", ["0.32", "0.50"]),
        ("figure-8-led", ["27", "73"]),
    ] {
        let svg = workspace.read(&format!("out/{figure}.svg"));
        assert!(shown.iter().all(|&text| texts(&svg).contains(&text.to_owned())), "{svg}");
        assert!(workspace.read("out/report.html").contains(&svg));
    }
    // Gains of 10 and 20 points. The first two boxes of these colours are the legend's.
    let svg = workspace.read("out/figure-6.svg");
    let document = roxmltree::Document::parse(&svg).unwrap();
    let boxes = document.descendants().filter(|node| node.has_tag_name("rect")).skip(3);
    let heights = boxes.map(|node| node.attribute("height").unwrap().parse::<i32>().unwrap());
    let (ten, twenty) = heights.collect_tuple().unwrap();
    assert!(ten > 50 && (2 * ten - twenty).abs() <= 2, "{ten} {twenty}");
}

#[test]
fn curves_have_a_line_for_each_seed_and_one_for_shared_pretraining() {
    let workspace = Workspace::new();
    for (seed, folder) in (1..).zip(workspace.seeds("led-vanilla", &[0.1, 0.2])) {
        let step = |stage, step: u32, scale: u32| json!({ "stage": stage, "step": step, "loss": f64::from(scale) / f64::from(step) });
        let lines = itertools::chain!(
            [json!({ "stage": "load" })],
            (1..=20).map(|it| step("pretrain", it, 9)),
            (1..=1000).map(|it| step("train", it, seed)),
        );
        workspace.write(
            &format!("{folder}/log.jsonl"),
            lines.map(|line: Value| line.to_string()).join("\n"),
        );
    }
    workspace.report(&["runs"]);
    let svg = workspace.read("out/curves-qasper-led.svg");
    let document = roxmltree::Document::parse(&svg).unwrap();
    let lines = document.descendants().filter(|node| node.attribute("stroke") == Some("#332288"));
    let points = lines.map(|line| line.attribute("points").unwrap().split_whitespace().count());
    assert_eq!(points.collect_vec(), [20, 100, 100]);
}

#[test]
fn users_names_stay_text_in_every_format() {
    const NAME: &str = "=A1<b>|*x_%\\&\u{1}";
    let workspace = Workspace::new();
    let folder = workspace.run("mine", "<i>", 1, json!({ "test": { "@m": 0.5 } }));
    workspace.edit_manifest(&folder, |it| it["recipe"] = NAME.into());
    workspace
        .write(&format!("{folder}/log.jsonl"), json!({ "stage": "train", "step": 1, "loss": 1 }));
    assert_says(&workspace.report(&["runs"]), "| =A1\\<b>\\|\\*x\\_%\\\\\\&\u{fffd} | 50.00 |");
    let html = workspace.read("out/report.html");
    assert!(html.contains("=A1&lt;b&gt;") && !html.contains("<b>") && !html.contains("<i>"));
    assert_says(
        &workspace.read("out/tables.tex"),
        r"=A1\textless{}b\textgreater{}\textbar{}{*}x\_\%\textbackslash{}\&? & 50.00 \\",
    );
    assert_eq!(texts(&workspace.read("out/curves-i.svg"))[0], NAME.replace('\u{1}', "\u{fffd}"));
    let guarded = [format!("'{NAME} '@m")];
    assert_eq!(workspace.cells("results", &["recipe", "metric"]), guarded);
    assert_eq!(workspace.cells("scores-i-test", &["recipe", "column"]), guarded);

    workspace.write("again.csv", workspace.read("out/results.csv"));
    workspace.report(&["again.csv"]);
    assert_eq!(workspace.read("out/results.csv"), workspace.read("again.csv"));
}
