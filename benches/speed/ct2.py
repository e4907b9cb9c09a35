"""CTranslate2's side: greedy decoding in int8."""

import json
import os
import statistics
import sys
from pathlib import Path
from typing import Any

import peer
from cases import READ_TOKENS, Json

COUNT = READ_TOKENS["flan"]


def build(job: Json) -> Json:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(job["checkpoint"]).convert(job["folder"], quantization="int8", force=True)
    return {}


def measure(job: Json) -> Json:
    # Its converters would import torch, whose memory would count against it.
    sys.modules.update(torch=None, transformers=None)  # type: ignore[call-overload]
    import ctranslate2

    threads = int(os.environ["OMP_NUM_THREADS"])
    model = ctranslate2.Translator(job["folder"], compute_type="int8", intra_threads=threads)
    vocabulary = json.loads(Path(job["folder"], "shared_vocabulary.json").read_bytes())
    source = [vocabulary[token] for token in job["ours"]["inputs"][0]["ids"]]

    def work() -> Any:
        lengths = {"min_decoding_length": COUNT, "max_decoding_length": COUNT}
        return model.translate_batch([source], beam_size=1, **lengths)[0].hypotheses[0]

    if len(job["ours"]["ids"]) < COUNT:
        sys.exit(f"error: docstruct wrote only {len(job['ours']['ids'])} tokens")
    # Rounding may decide a near tie otherwise, so the two texts are compared by their likelihood.
    texts = [work(), [vocabulary[token] for token in job["ours"]["ids"]]]
    scored = [model.score_batch([source], [text])[0].log_probs[:COUNT] for text in texts]
    theirs, ours = map(statistics.mean, scored)
    return {"seconds": peer.timed(work, job), "difference": abs(ours - theirs)}


if __name__ == "__main__":
    peer.main(build, measure)
