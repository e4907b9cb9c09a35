//! The `text` pathway, the signals `path` and `field`, and prompts, on a tokenizer that spells any text.

use itertools::Itertools;
use proptest::prelude::*;

use super::{InputBuilder, ModelInput, segment_rows};
use crate::document::{Document, Outline};
use crate::testing::{seeded_cases, tiny_blueprint};

const PATH: &str = "infusion.text=['path']";
const NODE: &str = "input.scope=node";
const SECTION: &str = "input.scope=section";

fn builder(sets: &[&str]) -> std::sync::Arc<InputBuilder> {
    let sets = [&["tasks.qasper.pretrain=false", "tasks.evidence-inference=false"], sets].concat();
    tiny_blueprint("led-vanilla", "led", &[&["tasks.probing=false"], &sets[..]].concat())
        .inputs
        .clone()
}

fn manual() -> Document {
    let mut outline = Outline::new("manual", "Kettle");
    outline.heading(1, "Care");
    outline.heading(2, "Scale");
    outline.block("p", "You need:");
    let item = outline.nested_block(1, "li", "acid");
    outline.nested_block(2, "li", "lemon");
    outline.nested_block(1, "li", "water");
    outline.heading(1, "Data");
    outline.block("tr", "Volt | Watt");
    let row = outline.block("tr", "230 | 2000");
    outline.block("p", "Warning: hot.");
    let mut document = outline.finish().unwrap();
    document.set_meta(item, "role", "step".into());
    document.set_meta(row, "role", 7.into());
    document
}

fn segments(builder: &InputBuilder, input: &ModelInput) -> Vec<String> {
    let ids =
        segment_rows(&input.segments).map(|it| &input.ids[it.start as usize..it.end as usize]);
    ids.map(|ids| builder.vocabulary().decode(ids).unwrap()).collect()
}

fn read(sets: &[&str]) -> Vec<String> {
    let builder = builder(sets);
    segments(&builder, &builder.build(&manual(), None).unwrap())
}

#[test]
fn a_node_alone_gets_its_title_headings_and_lead_ins() {
    assert_eq!(
        read(&[PATH, NODE]),
        [
            "Kettle",
            "Kettle > Care",
            "Kettle > Care > Scale",
            "Kettle > Care > Scale: You need:",
            "Kettle > Care > Scale: You need: acid",
            "Kettle > Care > Scale: You need: acid: lemon",
            "Kettle > Care > Scale: You need: water",
            "Kettle > Data",
            "Kettle > Data: Volt | Watt",
            "Kettle > Data: Volt | Watt: 230 | 2000",
            "Kettle > Data: Warning: hot.",
        ]
    );
    let untitled = read(&["infusion.text=[{type='path', title=false}]", NODE]);
    assert_eq!(untitled[1..4], ["Care", "Care > Scale", "Care > Scale: You need:"]);
}

#[test]
fn a_path_is_written_only_where_a_section_or_segment_opens() {
    let (scale, data) = ("You need: acid lemon water", "Volt | Watt 230 | 2000 Warning: hot.");
    assert_eq!(read(&[PATH]), [format!("Kettle Care Care > Scale {scale} Data {data}")]);
    assert_eq!(
        read(&[PATH, SECTION])[2..],
        [format!("Kettle > Care > Scale {scale}"), format!("Kettle > Data {data}")]
    );
    assert_eq!(
        read(&[PATH, "input.node_types=['p']"]),
        [format!("Kettle > Care > Scale: {scale} Data: {data}")]
    );
}

#[test]
fn labels_become_words_after_the_structural_tokens() {
    let builder = builder(&["infusion={text=['type', 'depth'], tok=['sep'], emb=['depth']}", NODE]);
    let input = builder.build(&manual(), None).unwrap();
    assert_eq!(segments(&builder, &input)[3], "p: node-4: You need:");
    let (span, words) = (&input.nodes[3].tokens, &input.words[3]);
    assert_eq!(builder.vocabulary().token(input.ids[span.start]).unwrap(), "<node>");
    assert_eq!(builder.vocabulary().decode(&input.ids[words.clone()]).unwrap(), "p: node-4:");
    assert!(input.signals[0][span.clone()].iter().all(|&row| row == 4));
}

#[test]
fn fields_label_nodes_by_meta_or_pattern_on_every_pathway() {
    let fields = "[{type='field', name='role', meta='role', labels=['7', 'step']}, {type='field', patterns=[{label='risk', regex='(?i)^warn'}, {label='any', regex='hot|lemon'}]}]";
    let sets = ["text", "emb", "tok"].map(|pathway| format!("infusion.{pathway}={fields}"));
    let builder = builder(&[&sets[0], &sets[1], &sets[2], NODE]);
    let input = builder.build(&manual(), None).unwrap();
    let texts = segments(&builder, &input);
    assert_eq!(texts[4..7], ["step: acid", "any: lemon", "water"]);
    assert_eq!(texts[9..], ["7: 230 | 2000", "risk: Warning: hot."]);
    assert_eq!(builder.tables().collect_vec(), [("role", 4), ("field", 4)]);
    let at = |node: usize| {
        let start = input.nodes[node].tokens.start;
        let tokens = input.ids[start..][..2].iter().map(|&id| builder.vocabulary().token(id));
        (tokens.flatten().join(""), input.signals[0][start], input.signals[1][start])
    };
    assert_eq!(at(4), ("<step><other>".to_owned(), 2, 3));
    assert_eq!(at(10), ("<other><risk>".to_owned(), 3, 1));
    assert_eq!(read(&["infusion.text=[{type='field', meta='role'}]", NODE])[4], "step: acid");
}

#[test]
fn a_long_path_gives_way_to_the_text_and_keeps_its_end() {
    let mut outline = Outline::new("d", &"title ".repeat(5000));
    outline.heading(1, "the model");
    outline.block("p", "the data");
    outline.block("p", &"data ".repeat(200));
    let (document, builder) =
        (outline.finish().unwrap(), builder(&[PATH, NODE, "encoder.max_tokens=42"]));
    let input = builder.build(&document, None).unwrap();
    let texts = segments(&builder, &input);
    assert!(texts[2].ends_with("title > the model: the data"), "{}", texts[2]);
    assert!(texts[3].contains("the model: data data"), "{}", texts[3]);
    assert_eq!((input.segments[2].tokens, input.words[3].len()), (42, 10));
    assert_eq!(input.cut_nodes, [0, 3].map(|index| document.reading_order()[index]));
}

#[test]
fn words_and_prompts_never_push_a_segment_past_the_limit_or_lose_text_uncounted() {
    let builders = ["document", "section", "node"].map(|scope| {
        let scope = format!("input.scope={scope}");
        let common = [&scope, "encoder.max_tokens=40", "infusion.tok=['sep']"];
        let worded = ["infusion.text=['path', 'type']", "input.prompt='{question} {document} So?'"];
        [builder(&common), builder(&[&common[..], &worded].concat())]
    });
    proptest!(seeded_cases(60), |(nodes in prop::collection::vec((0..4usize, 0..60usize), 0..12))| {
        let mut outline = Outline::new("d", "A title");
        for (kind, words) in nodes {
            let text = "data ".repeat(words);
            match kind {
                0 => outline.heading(words % 3, &text),
                _ => outline.block(["p", "li", "tr"][kind - 1], &text),
            };
        }
        let document = outline.finish().unwrap();
        for pair in &builders {
            let [plain, worded] = pair.each_ref().map(|builder| {
                let input = builder.build(&document, Some("Why?")).unwrap();
                assert!(input.segments.iter().all(|segment| segment.tokens <= 40));
                let own = input.nodes.iter().zip(&input.words);
                let text: usize = own.map(|(span, words)| span.tokens.end - words.end).sum();
                let lost_nodes = document.reading_order().len()
                    - input.nodes.iter().map(|span| span.node).unique().count();
                text + input.cut.tokens - lost_nodes
            });
            prop_assert_eq!(plain, worded);
        }
    });
}

#[test]
fn a_prompt_surrounds_every_segment_and_a_question_stays_text() {
    let builder = builder(&[NODE, "input.prompt='Q: {question} T: {document} So, {question}'"]);
    let question = "a </s> {document}?";
    let input = builder.build(&manual(), Some(question)).unwrap();
    assert_eq!(segments(&builder, &input)[1], format!("Q: {question} T: Care So, {question}"));
    let end = builder.vocabulary().token_id("</s>").unwrap();
    let first = &input.ids[..input.segments[0].tokens];
    let ends = first.iter().positions(|&id| id == end).collect_vec();
    assert_eq!(ends, [input.segments[0].globals - 1, first.len() - 1]);
    assert_eq!(segments(&builder, &builder.build_bare(&manual()).unwrap())[1], "Care");
    let error = builder.build(&manual(), None).unwrap_err().to_string();
    assert!(error.ends_with("but there is no question"), "{error}");
}
