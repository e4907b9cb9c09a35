"""The llama.cpp side of `compare.py`: its server on this machine, with the same weights."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

import peer
from cases import READ_TOKENS, Json

NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ["gate", "up", "down"]},
}
# llama.cpp runs with the flash attention setting that suits it best.
FLASH_ATTENTION = ["on", "off"]


def build(job: Json) -> Json:
    """Writes the checkpoint as GGUF, in the precision of the row."""
    # These would count against the peer's memory in `measure`.
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def stored(name: str) -> Any:
        return json.loads(Path(hf_hub_download(job["checkpoint"], name)).read_bytes())

    config, tokenizer = stored("config.json"), stored("tokenizer.json")["model"]
    Path(job["folder"]).mkdir(exist_ok=True)
    writer = gguf.GGUFWriter(Path(job["folder"]) / "model.gguf", "llama")
    for key, theirs in [
        ("num_hidden_layers", "block_count"),
        ("max_position_embeddings", "context_length"),
        ("hidden_size", "embedding_length"),
        ("intermediate_size", "feed_forward_length"),
        ("num_attention_heads", "head_count"),
        ("num_key_value_heads", "head_count_kv"),
        ("rms_norm_eps", "layer_norm_rms_eps"),
        ("rope_theta", "rope_freq_base"),
        ("eos_token_id", "eos_token_id"),
    ]:
        getattr(writer, f"add_{theirs}")(config[key])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, tensor in load_file(hf_hub_download(job["checkpoint"], "model.safetensors")).items():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp turns neighbouring values together, and not a head's two halves.
            tensor = tensor.unflatten(0, [-1, 2, half]).transpose(1, 2).flatten(0, 2)
        for ours, theirs in NAMES.items():
            name = name.replace(ours, theirs)
        is_narrow = job["precision"] == "bf16" and tensor.dim() == 2
        kind = gguf.GGMLQuantizationType["BF16" if is_narrow else "F32"]
        writer.add_tensor(name, gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {}


def serve_and_time(job: Json, flash_attention: str) -> Json:
    example, count = job["ours"]["inputs"][0], READ_TOKENS["llama"]
    prompt = [*example["ids"], example["decoder_start"]]
    settings = {"prompt": prompt, "n_predict": count, "temperature": 0, "top_k": 1}
    body = json.dumps(settings | {"cache_prompt": False, "return_tokens": True}).encode()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def work() -> Any:
        with opener.open(f"http://127.0.0.1:{port}/completion", body) as response:
            return json.load(response)["tokens"]

    command = ["llama-server", "--model", f"{job['folder']}/model.gguf", "--port", str(port)]
    command += ["--threads", os.environ["OMP_NUM_THREADS"], "--flash-attn", flash_attention]
    command += ["--ctx-size", str(len(prompt) + count + 1), "--parallel", "1", "--log-disable"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    difference = peer.disagreement(work(), count, job)
                except OSError:
                    time.sleep(0.5)
                    continue
                return {"seconds": peer.timed(work, job), "difference": difference}
        finally:
            server.terminate()
    sys.exit(f"error: llama-server ended with status {server.returncode}")


def measure(job: Json) -> Json:
    results = [serve_and_time(job, setting) for setting in FLASH_ATTENTION]
    return min(results, key=lambda result: min(result["seconds"]))


if __name__ == "__main__":
    peer.main(build, measure)
