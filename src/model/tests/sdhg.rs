//! Fusion-in-Decoder and SDHG, with their ablations.

use itertools::Itertools;

use super::*;
use crate::data::dataset::Answer;
use crate::modules::encoded::Reads;
use crate::task::prediction::Output;
use crate::testing::{figure_1, tiny_blueprint};

fn model(recipe: &str, checkpoint: &str, sets: &[&str]) -> Model {
    tiny_blueprint(recipe, checkpoint, sets)
        .build(Purpose::Task(Seed(0)), device(), &Registry::builtin())
        .unwrap()
}

fn sample<'a>(
    model: &Model,
    (document, question, answer): &'a (Document, String, Answer),
) -> Sample<'a> {
    let targets = [("answer".to_owned(), Target::Answers(vec![answer.clone()]))].into();
    Sample { document, input: model.input(document, Some(question)).unwrap(), targets }
}

#[test]
fn fid_and_sdhg_match_their_dense_statement_on_transformers() {
    let figure = figure_1();
    let without_dropout =
        ["encoder.dropout=0", "graph.discourse.dropout=0", "graph.sections.dropout=0"];
    for (recipe, sets, gradient_count) in
        [("fid", &without_dropout[..1], 1), ("sdhg", &without_dropout[..], 15)]
    {
        let (model, case) =
            (model(recipe, "t5", sets), expected(&format!("sdhg/{recipe}.safetensors")));
        model.parameters.restore(&case, |name| name.starts_with("graph.")).unwrap();
        let sample = sample(&model, &figure);
        assert_eq!(sample.input.ids, ids(&case, "input_ids"));
        let (loss, gradients) = model.gradients(&sample, 0, false);
        assert!((loss - case.get("loss").unwrap().double_value(&[])).abs() < TOLERANCE, "{recipe}");
        let names = case.names().into_iter().filter(|name| name.starts_with("grad.")).collect_vec();
        assert_eq!(names.len(), gradient_count);
        for name in names {
            assert_close(&gradients[&name["grad.".len()..]], &case.get(&name).unwrap(), &name);
        }
    }
}

/// What the decoder attends to, as the recipe's generator asks for it.
fn memory(recipe: &str, document: &Document) -> Tensor {
    let model = model(recipe, "t5", &[]);
    let settings = &model.blueprint.spec.heads["answer"].head.own;
    let reads: Reads = serde_json::from_value(settings["reads"].clone()).unwrap();
    let (input, pass) = (model.input(document, Some("Can I apply?")).unwrap(), model.evaluation());
    let read = |context: &crate::modules::head::HeadContext| {
        context.encoded.memory(&reads, settings["question_once"] == true, &input, &pass)
    };
    let output = model.infer(&input, Wanted::FinalStates);
    model.with_context(document, &input, output, &pass, read).unwrap()
}

#[test]
fn each_ablation_changes_its_part_of_the_decoders_memory_and_no_other() {
    let mut outline = crate::document::Outline::new("d", "");
    for (rank, heading) in [(1, "Routes"), (2, "Standard"), (1, "Fees"), (2, "Refunds")] {
        outline.heading(rank, heading);
        outline.block("p", "Apply if:");
        outline.block("li", &format!("the {heading} data is here"));
    }
    let document = outline.finish().unwrap();
    let whole = memory("sdhg", &document);
    let tokens = whole.size()[0] - 3 * 4;
    let parts = whole.split_with_sizes([tokens, 4, 4, 4], 0);
    let name = |part: &Tensor| {
        let same = parts
            .iter()
            .position(|known| known.size() == part.size() && max_difference(known, part) < 1e-6);
        same.map_or("changed", |index| ["tokens", "contextual", "discourse", "sections"][index])
    };
    for (recipe, expected) in [
        ("sdhg-no-contextual", "tokens discourse sections"),
        ("sdhg-no-discourse", "tokens contextual changed"),
        ("sdhg-no-structure", "tokens contextual discourse"),
        ("sdhg-flat", "tokens contextual discourse changed"),
        ("sdhg-all-elaboration", "tokens contextual changed changed"),
    ] {
        let rows = memory(recipe, &document);
        let vectors = rows.slice(0, tokens, None, 1).split(4, 0);
        assert_eq!(
            [rows.narrow(0, 0, tokens)].iter().chain(&vectors).map(name).join(" "),
            expected,
            "{recipe}"
        );
    }
}

#[test]
fn graph_modules_learn_the_same_with_checkpointing_and_in_bf16() {
    let (figure, paper) = (figure_1(), document(8));
    for (recipe, checkpoint) in [("sdhg-emb-depth-tok-type", "t5"), ("led-section-graph", "led")] {
        let [exact, rough] = ["fp32", "bf16"]
            .map(|kind| model(recipe, checkpoint, &[&format!("runtime.precision={kind}")]));
        let sample =
            if checkpoint == "t5" { sample(&exact, &figure) } else { exact.sample(&paper) };
        let [(loss, plain), (same_loss, recomputed)] =
            [false, true].map(|again| exact.gradients(&sample, 1, again));
        assert_eq!(loss, same_loss);
        assert!((rough.gradients(&sample, 1, true).0 - loss).abs() < 0.02 * loss);
        for (name, gradient) in &plain {
            assert!(max_difference(&recomputed[name], gradient) < 1e-5, "{recipe} {name}");
        }
        let mut messages = exact.parameters.trainable();
        messages.retain(|(name, _)| name.contains("message"));
        assert!(!messages.is_empty(), "{recipe}");
        for (name, _) in messages {
            assert!(plain[&name].norm().double_value(&[]) > 0.0, "{recipe} {name}");
        }
    }
}

#[test]
fn a_document_without_text_or_question_still_gets_an_answer() {
    let model = model("sdhg", "t5", &["tasks.conditionalqa.heads.answer.max_tokens=4"]);
    for (paragraphs, question) in itertools::iproduct!([&[][..], &["One."]], [None, Some("Who?")]) {
        let document = Document::of_paragraphs("d", paragraphs).unwrap();
        let prediction =
            model.predict(&document, &model.input(&document, question).unwrap()).unwrap();
        assert!(matches!(prediction["answer"], Output::Answers(_)));
    }
}
