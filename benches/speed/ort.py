"""ONNX Runtime's side: BERT from its fused operators, with dynamic int8 quantisation."""

import os
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
import peer
import process
from cases import Json

INPUTS = ["input_ids", "token_type_ids", "attention_mask"]


def graph(weights: Json) -> Any:
    """What ONNX Runtime's optimiser gives at best. It misses fusions in transformers' exports."""
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def add(kind: str, *operands: Any, **settings: Any) -> str:
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"constant{len(constants)}")
            if not isinstance(operand, str):
                constants.append(numpy_helper.from_array(operand, names[-1]))
        domain = "" if kind in ["MatMul", "Add", "Gather", "Tanh"] else "com.microsoft"
        outputs = [f"node{len(nodes)}", *["lengths"] * kind.startswith("Embed")]
        nodes.append(helper.make_node(kind, names, outputs, outputs[0], domain=domain, **settings))
        return outputs[0]

    def both(name: str) -> list[Any]:
        return [weights[f"{name}.weight"], weights[f"{name}.bias"]]

    def product(values: str, name: str) -> list[Any]:
        weight, bias = both(name)
        return [add("MatMul", values, weight.T), bias]

    def residual(values: str, states: str, name: str) -> str:
        (values, bias), norm = product(values, f"{name}.dense"), both(f"{name}.LayerNorm")
        return add("SkipLayerNormalization", values, states, *norm, bias, epsilon=1e-12)

    kinds = ["word", "position", "token_type"]
    tables = [weights[f"bert.embeddings.{kind}_embeddings.weight"] for kind in kinds]
    operands = [*INPUTS[:2], *tables, *both("bert.embeddings.LayerNorm"), INPUTS[2]]
    states = add("EmbedLayerNormalization", *operands, epsilon=1e-12)
    for layer in (f"bert.encoder.layer.{index}" for index in range(6)):
        maps = [both(f"{layer}.attention.self.{name}") for name in ["query", "key", "value"]]
        weight, bias = map(numpy.concatenate, zip(*maps, strict=True))
        mixed = add("Attention", states, weight.T, bias, "lengths", num_heads=12)
        states = residual(mixed, states, f"{layer}.attention.output")
        wide = add("BiasGelu", *product(states, f"{layer}.intermediate.dense"))
        states = residual(wide, states, f"{layer}.output")
    first = add("Gather", states, numpy.array(0), axis=1)
    pooled = add("Tanh", add("Add", *product(first, "bert.pooler.dense")))
    logits = add("Add", *product(pooled, "classifier"))

    describe = helper.make_tensor_value_info
    inputs = [describe(name, TensorProto.INT32, ["pairs", "tokens"]) for name in INPUTS]
    outputs = [describe(logits, TensorProto.FLOAT, ["pairs", 1])]
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(nodes, "bert", inputs, outputs, constants)
    return helper.make_model(whole, opset_imports=sets, ir_version=8)


def build(job: Json) -> Json:
    from huggingface_hub import hf_hub_download
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from safetensors.numpy import load_file

    Path(job["folder"]).mkdir(exist_ok=True)
    quantize_dynamic(
        graph(load_file(hf_hub_download(job["checkpoint"], "model.safetensors"))),
        Path(job["folder"], "model.onnx"),
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        # Without VNNI, products of whole bytes saturate.
        reduce_range=not process.has_flag("avx512_vnni"),
        extra_options={"DefaultTensorType": TensorProto.FLOAT},
    )
    return {}


def measure(job: Json) -> Json:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(Path(job["folder"], "model.onnx"), options)

    def scores(batch: Json) -> Any:
        inputs = {name: numpy.array(rows, numpy.int32) for name, rows in batch.items()}
        return session.run(None, inputs)[0][:, 0]

    return peer.rank(scores, job)


if __name__ == "__main__":
    peer.main(build, measure)
