//! Summaries follow the checkpoint's own generation settings, as in transformers.

use serde_json::Value;

use super::*;
use crate::modules::head;
use crate::support::files;

fn summarizer(checkpoint: &Path, keys: &str) -> Model {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("recipe.toml");
    let recipe = format!(
        "encoder = {{ type = 'bart', checkpoint = {checkpoint:?}, max_tokens = 64 }}
        [tasks.own]
        type = 'summarization'
        data = {{ type = 'jsonl', path = '.' }}
        heads.summary = {{ type = 'generator'{keys} }}"
    );
    files::write_text(&path, &recipe).unwrap();
    let registry = Registry::builtin();
    let recipe = Recipe::load(&path, &Overrides::default(), &registry).unwrap();
    let spec = recipe.model_spec(Some("own"), &registry).unwrap();
    let blueprint = Blueprint::open(spec, None, &registry).unwrap();
    blueprint.build(Purpose::Task(Seed(0)), device(), &registry).unwrap()
}

fn search_of(model: &Model) -> Search {
    head::search_of(&model.spec().heads["summary"].head).unwrap().unwrap().search()
}

#[test]
fn each_generation_setting_gives_the_tokens_of_transformers() {
    let recorded: Value = files::read_json(&fixture("expected/summaries.json")).unwrap();
    let folder = tempfile::TempDir::new().unwrap();
    files::copy_files(&checkpoint("bart"), folder.path()).unwrap();
    for case in recorded["tiny"].as_array().unwrap() {
        files::write_json(&folder.path().join("generation_config.json"), &case["settings"])
            .unwrap();
        let mut config: Value = files::read_json(&checkpoint("bart/config.json")).unwrap();
        config["eos_token_id"] = case["settings"]["eos_token_id"].clone();
        files::write_json(&folder.path().join("config.json"), &config).unwrap();
        let model = summarizer(folder.path(), "");
        let input = input_of(serde_json::from_value(case["input"].clone()).unwrap(), 1);
        let written = model.generate(&input, search_of(&model)).unwrap();
        assert_eq!(Value::from(written), case["written"], "{}", case["settings"]);
    }
}

#[test]
fn the_recipe_wins_over_the_configuration_and_a_saved_model_keeps_both() {
    let model = summarizer(&checkpoint("bart"), ", beams = 2, first_token = 7");
    let (folder, registry) = (tempfile::TempDir::new().unwrap(), Registry::builtin());
    let saved = folder.path().join("model");
    model.save(&saved, Value::Null, &registry).unwrap();
    for model in [model, summarizer(&saved, "")] {
        let Search { beams, first_token, no_repeat_ngram, force_end, .. } = search_of(&model);
        assert_eq!((beams, first_token, no_repeat_ngram, force_end), (2, Some(7), 3, true));
    }
}
