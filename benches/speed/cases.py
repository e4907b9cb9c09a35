"""The rows of the table: what is timed, at which shapes, and against which target."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# The published configurations. Weights are drawn at random: they do not change the time.
T5_BASE = {"d_model": 768, "num_layers": 12, "num_heads": 12, "decoder_start_token_id": 0}
SHAPES: dict[str, Json] = {
    "led": {
        "d_model": 768,
        "attention_window": [1024] * 6,
        **{
            f"{stack}_{key}": value
            for stack in ["encoder", "decoder"]
            for key, value in [("layers", 6), ("attention_heads", 12), ("ffn_dim", 3072)]
        },
    },
    "longt5": {
        **T5_BASE,
        "d_ff": 2048,
        "feed_forward_proj": "gated-gelu",
        "encoder_attention_type": "transient-global",
        "tie_word_embeddings": False,
    },
    "t5": {**T5_BASE, "d_ff": 3072},
}
TOKENIZERS = {"led": "facebook/bart-base", "longt5": "google-t5/t5-base", "t5": "google-t5/t5-base"}
BEAMS, NEW_TOKENS = 4, 30


@dataclass(frozen=True)
class Case:
    title: str
    family: str
    work: str
    # `None` is ConditionalQA.
    tokens: int | None
    target: str = ""
    recipe: str = ""
    checkpointing: bool = False
    sets: list[str] = field(default_factory=list)
    # The case of ours that this one is set against, in place of transformers.
    against: str | None = None
    # How transformers is fastest on a CPU with 24 GB, if not as it comes.
    fastest: str | None = "tuned"
    gpu_only: bool = False
    # For transformers on a CPU, where a run takes minutes.
    most_repeats: int = 1000


CASES = {
    "led-encode": Case("LED encode, 16,384 tokens", "led", "encode", 16384, "≥ 3.5×, ≤ 0.35×"),
    "led-encode-short": Case(
        "LED encode, 4,096 tokens, against the row above per token",
        "led",
        "encode",
        4096,
        "within 15%",
        against="led-encode",
    ),
    "led-encode-narrow": Case(
        "The same with a window of 256, against the row above",
        "led",
        "encode",
        4096,
        sets=["encoder.window=256"],
        against="led-encode-short",
    ),
    "led-train": Case("LED training step, 4,096 tokens", "led", "train", 4096, "≥ 3×, ≤ 0.6×"),
    "led-train-checkpointed": Case(
        "LED training step, 16,384 tokens, activation checkpointing",
        "led",
        "train",
        16384,
        "≤ 6 GB",
        checkpointing=True,
        most_repeats=1,
        fastest=None,
    ),
    "longt5-encode": Case(
        "LongT5 encode, 8,192 tokens", "longt5", "encode", 8192, "≥ 2.5×, ≤ 0.6×"
    ),
    "longt5-train": Case(
        "LongT5 training step, 4,096 tokens", "longt5", "train", 4096, "≥ 2×, ≤ 0.6×"
    ),
    "beams": Case("4 beams, 30 tokens, 8,192 states", "led", "generate", 8192, "≥ 6×, ≤ 0.6×"),
    "fid": Case(
        "FiD training step, 3 ConditionalQA pages",
        "t5",
        "train",
        None,
        "≥ 2×",
        "fid",
        fastest=None,
        most_repeats=1,
    ),
    "sdhg": Case(
        "SDHG training step, against the row above",
        "t5",
        "train",
        None,
        "≥ 0.91×",
        "sdhg",
        # Training reads trees that were parsed before it, so any parser does.
        sets=["graph.discourse.parser=rules"],
        against="fid",
    ),
    "led-train-long": Case(
        "LED training step, 16,384 tokens", "led", "train", 16384, "≥ 5×", gpu_only=True
    ),
    "longt5-train-long": Case(
        "LongT5 training step, 8,192 tokens", "longt5", "train", 8192, "≥ 3×", gpu_only=True
    ),
}


def operations(case: Case, inputs: list[Json]) -> float:
    """The floating-point operations of the matrix multiplications that the work needs, by its
    cheapest known route: no hidden scores, no padding, and nothing computed twice."""
    width, heads = 768, 12
    layers, vocabulary = (6, 50265) if case.family == "led" else (12, 32128)
    # LongT5's three narrower maps have as many weights as the others' two.
    feed_forward = 2 * width * 3072
    radius = 128 if "encoder.window=256" in case.sets else 512

    def encoder(example: Json) -> float:
        def keys(length: int) -> int:
            near = {"led": 2 * radius + 1 + example["globals"], "longt5": 255 + length // 16}
            return int(near.get(case.family, length))

        per_token = 4 * width**2 + feed_forward
        return float(sum(n * (per_token + 2 * width * keys(n)) for n in example["segments"]))

    def decoder(tokens: int, rows: int) -> float:
        cross = 2 * width * rows * min(width + tokens, heads * tokens)
        return tokens * (6 * width**2 + feed_forward + width * vocabulary / layers) + cross

    if case.work == "encode":
        return 2 * layers * encoder(inputs[0])
    if case.work == "generate":
        return 2 * layers * decoder(BEAMS * NEW_TOKENS, case.tokens or 0)
    return 6 * layers * sum(encoder(x) + decoder(len(x["labels"]), len(x["ids"])) for x in inputs)
