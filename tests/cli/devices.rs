//! A GPU or a libtorch that cannot be used is named, with the remedy.

use std::process::Command;

use crate::sandbox::{Sandbox, assert_says, project};

const ENCODE: &str = "encode led-vanilla page.md --out states.safetensors \
    --set encoder.checkpoint=checkpoints/led --set encoder.max_tokens=64";

/// `driver.c` is `libcuda.so.1` in the sandbox, and `variables` replace the GPUs' own.
fn sandbox(flags: &[&str], variables: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write("page.md", "# Owls\n\nThey hunt at night.");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC"]).args(flags).arg(project("tests/cli/driver.c"));
    assert!(compiler.arg("-o").arg(sandbox.path("libcuda.so.1")).status().unwrap().success());
    sandbox.variables.retain(|(name, _)| name != "CUDA_VISIBLE_DEVICES");
    sandbox.variables.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    sandbox
}

fn with_driver(init_status: &str) -> Sandbox {
    sandbox(&[], &[("LD_LIBRARY_PATH", "."), ("INIT_STATUS", init_status)])
}

#[test]
fn a_gpu_out_of_reach_is_named_with_the_remedy() {
    let sandbox = with_driver("0");
    let warning = sandbox.succeeds(ENCODE).stderr;
    assert_says(&warning, "warning: working on the CPU, not the GPU. Tesla T4: ");
    // The first obstacle depends on whether torch was installed with its CUDA libraries.
    if !warning.contains("`make setup CUDA=1`") {
        assert_says(&warning, "runs CUDA 12.2 at most, and this libtorch needs CUDA 13");
        assert_says(&warning, "a driver of 580 or later");
    }
    let refusal = sandbox.fails(2, &format!("{ENCODE} --device cuda"));
    assert_says(&refusal, "cannot use cuda:0: Tesla T4: ");
}

#[test]
fn a_failing_driver_is_named_and_one_without_a_gpu_is_not() {
    assert_says(&with_driver("803").succeeds(ENCODE).stderr, "driver fails with CUDA error 803");
    assert!(!with_driver("100").succeeds(ENCODE).stderr.contains("GPU"));
}

#[test]
fn another_version_of_libtorch_is_refused() {
    let sandbox = sandbox(&["-DOTHER_LIBTORCH"], &[("LD_PRELOAD", "./libcuda.so.1")]);
    let refusal = sandbox.fails(1, ENCODE);
    assert_says(&refusal, "needs libtorch 2.11.0");
    assert_says(&refusal, "holds 2.12.1; run `pip install torch==2.11.0`");
}
