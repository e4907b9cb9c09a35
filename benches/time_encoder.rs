//! docstruct's side of `benches/encode.py`: times the encoder alone, through the public API.

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use docstruct::tch::Tensor;
use docstruct::{DeviceChoice, Overrides, Recipe, Registry};

#[derive(Parser)]
struct Arguments {
    checkpoint: String,
    document: PathBuf,
    question: String,
    max_tokens: usize,
    repeats: usize,
    out: PathBuf,
}

fn main() -> docstruct::Result<()> {
    let arguments = Arguments::parse();
    let registry = Registry::builtin();
    let mut overrides = Overrides::default();
    overrides.sets = vec![
        format!("encoder.checkpoint={}", arguments.checkpoint),
        format!("encoder.max_tokens={}", arguments.max_tokens),
    ];
    let model = Recipe::load("led-vanilla".as_ref(), &overrides, &registry)?
        .untrained_model(DeviceChoice::Cpu, &registry)?;
    let input =
        model.input(&registry.formats.read(&arguments.document)?, Some(&arguments.question))?;

    let (mut seconds, mut hidden) = (Vec::new(), Tensor::new());
    for _ in 0..arguments.repeats {
        let started = Instant::now();
        hidden = model.encode(&input);
        seconds.push(started.elapsed().as_secs_f64());
    }
    println!("{}", serde_json::json!({ "seconds": seconds }));
    let ids: Vec<i64> = input.ids.iter().map(|&id| id.into()).collect();
    let globals: Vec<i64> = input.global_attention().into_iter().map(i64::from).collect();
    let tensors = [
        ("input_ids", Tensor::from_slice(&ids)),
        ("global_attention", Tensor::from_slice(&globals)),
        ("hidden", hidden),
    ];
    Ok(Tensor::write_safetensors(&tensors, arguments.out)?)
}
