"""The rows of the table: what is timed, at which shapes, and against which target."""

from dataclasses import dataclass, replace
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
# These run with their real weights.
CHECKPOINTS = {
    "minilm": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "flan": "google/flan-t5-base",
    "modernbert": "answerdotai/ModernBERT-base",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
BEAMS, NEW_TOKENS = 4, 30
# How many tokens each reader writes.
READ_TOKENS = {"flan": 16, "llama": 64}


@dataclass(frozen=True)
class Case:
    title: str
    family: str
    work: str
    # `None` takes the documents of a data set.
    tokens: int | None
    precision: str = "fp32"
    # The least speed-up over the fastest peer.
    target: float | None = None
    peers: tuple[str, ...] = ("transformers",)
    recipe: str = ""
    sets: tuple[str, ...] = ()
    checkpointing: bool = False


LED = Case("LED encode, 16,384 tokens", "led", "encode", 16384, target=2)
LONGT5 = Case("LongT5 encode, 8,192 tokens", "longt5", "encode", 8192, target=1.45)
STEP = Case("LED training step, 4,096 tokens", "led", "train", 4096)
SHORT = Case("LED encode, 4,096 tokens", "led", "encode", 4096, peers=())
FID = Case("FiD training step, 3 ConditionalQA pages", "t5", "train", None, recipe="fid", peers=())
READER = (
    *(f"{table}=false" for table in ["select", "tasks.evidence-inference", "tasks.conditionalqa"]),
    'input.prompt="{question} {document}"',
)
# The peer's step has neither an evidence head nor clipping.
LORA = (
    "tasks.qasper.heads.evidence=false",
    "tasks.qasper.heads.answer.weight=1",
    "optimizer={lr=1e-5, clip=false}",
)
GPU_PEERS = ("transformers", "compiled")

# What a CPU runs by default.
CPU_CASES = {
    "led-encode-bf16": replace(LED, precision="bf16", target=2.2),
    "longt5-encode-bf16": replace(LONGT5, precision="bf16", target=1.5),
    "led-train-bf16": replace(STEP, precision="bf16", target=2.7),
    "led-encode": LED,
    "longt5-encode": LONGT5,
    "led-train": STEP,
    "beams": Case("LED, 4 beams, 30 tokens, 8,192 states", "led", "generate", 8192),
    "rank": Case(
        "MiniLM ranks the paragraphs of 6 papers",
        "minilm",
        "rank",
        None,
        "int8",
        1.5,
        ("onnxruntime", "transformers"),
    ),
    "read": Case(
        "flan-t5-base reads 420 tokens and writes 16",
        "flan",
        "read",
        420,
        "int8",
        1,
        ("ctranslate2",),
        "select-read",
        READER,
    ),
    "modernbert-encode": Case(
        "ModernBERT encode, 8,192 tokens", "modernbert", "encode", 8192, "auto", 1.5
    ),
    "lora-train": Case(
        "SmolLM2 LoRA step, 4,096 tokens", "llama", "train", 4096, "auto", 1.3, sets=LORA
    ),
    "llama-read": Case(
        "SmolLM2 reads 2,048 tokens and writes 64",
        "llama",
        "read",
        2048,
        "auto",
        1.5,
        ("transformers", "llama.cpp"),
        sets=(
            "encoder.learns=nothing",
            "tasks.evidence-inference=false",
            "tasks.probing=false",
            "tasks.qasper.pretrain=false",
            'tasks.qasper.input.prompt="{document} {question}"',
        ),
    ),
}
GPU_CASES = {
    "led-train-long": Case(
        "LED training step, 16,384 tokens", "led", "train", 16384, "bf16", 5, (*GPU_PEERS, "flex")
    ),
    "longt5-train-long": Case(
        "LongT5 training step, 8,192 tokens", "longt5", "train", 8192, "bf16", 3, GPU_PEERS
    ),
}
CASES = {
    **CPU_CASES,
    **GPU_CASES,
    "led-encode-short": SHORT,
    "led-encode-narrow": replace(
        SHORT, title=f"{SHORT.title}, window of 256", sets=("encoder.window=256",)
    ),
    "led-train-checkpointed": replace(
        STEP,
        title="LED training step, 16,384 tokens, checkpointed",
        tokens=16384,
        checkpointing=True,
    ),
    "longt5-train": Case("LongT5 training step, 4,096 tokens", "longt5", "train", 4096),
    "fid": FID,
    # Training reads trees that were parsed before it, so any parser does.
    "sdhg": replace(
        FID,
        title="SDHG training step, the same pages",
        recipe="sdhg",
        sets=("graph.discourse.parser=rules",),
    ),
}


def rotary_operations(case: Case, tokens: int) -> float:
    """`operations` for ModernBERT-base and SmolLM2-135M."""
    if case.family == "modernbert":
        keys = 8 * tokens + 14 * 129
        return 2.0 * tokens * (22 * (4 * 768**2 + 3 * 768 * 1152) + 2 * 768 * keys)
    written = READ_TOKENS["llama"] if case.work == "read" else 0
    tokens += written
    linear, attention = 30 * tokens * 576 * (2 * 576 + 2 * 192 + 3 * 1536), 30 * 576 * tokens**2
    # Frozen matrices need no gradient of their own.
    if case.work == "train":
        return 2.0 * (2 * linear + 3 * attention)
    return 2.0 * (linear + attention + written * 576 * 49152)


def operations(case: Case, inputs: list[Json]) -> float:
    """The floating-point operations of the matrix multiplications that the work needs, by its
    cheapest known route: no hidden scores, no padding, and nothing computed twice."""
    if case.family in ["modernbert", "llama"]:
        return rotary_operations(case, len(inputs[0]["ids"]))
    width, heads = 384 if case.family == "minilm" else 768, 12
    layers, vocabulary = (6, 50265) if case.family in ["led", "minilm"] else (12, 32128)
    # A gated layer's three narrower maps have as many weights as the others' two.
    feed_forward = 8 * width**2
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

    if case.work in ["encode", "rank"]:
        return 2 * layers * sum(map(encoder, inputs))
    if case.work == "read":
        return (
            2 * layers * (encoder(inputs[0]) + decoder(READ_TOKENS["flan"], len(inputs[0]["ids"])))
        )
    if case.work == "generate":
        return 2 * layers * decoder(BEAMS * NEW_TOKENS, case.tokens or 0)
    return 6 * layers * sum(encoder(x) + decoder(len(x["labels"]), len(x["ids"])) for x in inputs)
