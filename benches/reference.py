"""The transformers side of `encode.py`, which runs each command in a process of its own."""

import argparse
import json
import shutil
import time
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

BART = "facebook/bart-base"
# BART's position tables start with rows that it never uses; LED's do not.
UNUSED_ROWS = 2
SHARED_SETTINGS = ["vocab_size", "d_model", "activation_function"] + [
    f"{stack}_{setting}"
    for stack in ["encoder", "decoder"]
    for setting in ["layers", "attention_heads", "ffn_dim"]
]
LED_NAMES = {
    "q_proj": ["longformer_self_attn.query", "longformer_self_attn.query_global"],
    "k_proj": ["longformer_self_attn.key", "longformer_self_attn.key_global"],
    "v_proj": ["longformer_self_attn.value", "longformer_self_attn.value_global"],
    "out_proj": ["output"],
}


def build(folder: Path, positions: int, window: int) -> None:
    """Extends BART to LED as LED's authors did."""
    bart = transformers.BartModel.from_pretrained(BART, dtype=torch.float32)
    period = bart.config.max_position_embeddings
    weights = {"final_logits_bias": torch.zeros(1, bart.config.vocab_size)}
    for name, parameter in bart.named_parameters():
        tensor, names = parameter.detach(), [name]
        module = name.split(".")[-2]
        in_encoder = name.startswith("encoder.")
        if module == "embed_positions":
            rows = torch.arange(positions if in_encoder else period)
            tensor = tensor[UNUSED_ROWS + rows % period]
        elif in_encoder and module in LED_NAMES:
            names = [name.replace(module, copy) for copy in LED_NAMES[module]]
        weights |= {f"led.{copy}": tensor.clone() for copy in names}

    transformers.LEDConfig(
        **{key: getattr(bart.config, key) for key in SHARED_SETTINGS},
        attention_window=[window] * bart.config.encoder_layers,
        max_encoder_position_embeddings=positions,
        max_decoder_position_embeddings=period,
    ).save_pretrained(folder)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    shutil.copyfile(hf_hub_download(BART, "tokenizer.json"), folder / "tokenizer.json")


def encode(folder: Path, inputs: Path, repeats: int, out: Path) -> None:
    """Times the encoder alone. transformers has one attention kernel for LED, the eager one."""
    model, report = transformers.LEDModel.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"]:
        raise SystemExit(f"error: the checkpoint lacks {sorted(report['missing_keys'])}")
    encoder = model.encoder.eval()
    del model
    tensors = load_file(inputs)
    ids, is_global = (tensors[key].long()[None] for key in ["input_ids", "global_attention"])
    del tensors

    seconds = []
    with torch.inference_mode():
        for _ in range(repeats):
            start = time.perf_counter()
            hidden = encoder(input_ids=ids, global_attention_mask=is_global).last_hidden_state
            seconds.append(time.perf_counter() - start)
    save_file({"hidden": hidden[0].contiguous()}, out)
    print(json.dumps({"seconds": seconds}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function, parameters in [
        (build, {"folder": Path, "positions": int, "window": int}),
        (encode, {"folder": Path, "inputs": Path, "repeats": int, "out": Path}),
    ]:
        command = commands.add_parser(function.__name__, help=function.__doc__)
        command.set_defaults(function=function)
        for name, kind in parameters.items():
            command.add_argument(name, type=kind)
    arguments = vars(parser.parse_args())
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    arguments.pop("function")(**arguments)


if __name__ == "__main__":
    main()
