//! Checkpoints from the hub.

use serde_json::Value;

use super::*;
use crate::support::files;

fn recorded(checkpoint: &str) -> Vec<Value> {
    files::read_json::<Value>(&fixture("expected/real.json")).unwrap()[checkpoint]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
#[ignore = "downloads facebook/bart-base"]
fn extended_bart_base_is_bart_up_to_512_tokens() {
    let model = language_model(Path::new("facebook/bart-base"), &[]).unwrap();
    assert_eq!(model.parameters.count(), 161_844_480, "the size of allenai/led-base-16384");
    for case in recorded("facebook/bart-base") {
        assert_eq!(
            Value::from(
                model.blueprint.inputs.vocabulary().encode(case["text"].as_str().unwrap()).unwrap()
            ),
            case["ids"]
        );
    }
    let case = expected("bart-base.safetensors");
    for globals in [1, 20] {
        let states = model.encode(&input_of(ids(&case, "input_ids"), globals));
        assert_close(
            &states.index_select(0, &case.get("rows").unwrap()),
            &case.get("hidden").unwrap(),
            "hidden",
        );
    }
}

#[test]
#[ignore = "downloads google-t5/t5-small and google/flan-t5-small"]
fn small_t5_models_write_what_they_write_in_transformers() {
    for checkpoint in ["google-t5/t5-small", "google/flan-t5-small"] {
        let model = language_model(Path::new(checkpoint), &[]).unwrap();
        let vocabulary = model.blueprint.inputs.vocabulary();
        assert_eq!(vocabulary.size(), 32100);
        assert!(
            vocabulary
                .encode("</s> <pad> <extra_id_0>")
                .unwrap()
                .iter()
                .all(|id| (2..32000).contains(id))
        );
        for case in recorded(checkpoint) {
            let ids = [
                vocabulary.encode(case["prompt"].as_str().unwrap()).unwrap(),
                model.blueprint.info.frame.suffix.clone(),
            ]
            .concat();
            assert_eq!(Value::from(ids.clone()), case["ids"]);
            let search = Search::plain(case["beams"].as_u64().unwrap() as usize, 40, 1.0);
            assert_eq!(
                vocabulary.decode(&model.generate(&input_of(ids, 0), search).unwrap()).unwrap(),
                case["text"],
                "{checkpoint}"
            );
        }
    }
}
