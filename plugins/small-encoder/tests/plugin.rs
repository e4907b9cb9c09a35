#[path = "../../testing.rs"]
mod testing;

#[test]
fn the_small_encoder_passes_the_check() {
    testing::check_model(docstruct_small_encoder::register).unwrap();
}

#[test]
fn the_small_encoder_is_trained_saved_and_scored_again() {
    let binary = testing::Binary::new(env!("CARGO_BIN_EXE_docstruct-small-encoder"));
    binary.exits(0, "run recipe.toml --profile quick --set encoder.checkpoint=tiny --out out");
    let scores = binary.exits(0, "evaluate out/qasper/seed-42/model");
    let scores: serde_json::Value = serde_json::from_str(&scores).unwrap();
    assert_eq!(scores["test"], binary.json("out/qasper/seed-42/metrics.json")["test"]);
}
