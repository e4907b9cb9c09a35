"""What the peers' scripts share. It imports no framework, whose memory would count against them."""

import itertools
import json
import math
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from cases import Json

# A peer ranks in the batch size that suits it best.
BATCH_SIZES = [1, 8, 32]


def main(*commands: Callable[[Json], Json]) -> None:
    """Runs the command that the first argument names, on the job in the second."""
    command = {command.__name__: command for command in commands}[sys.argv[1]]
    print(json.dumps(command(json.loads(Path(sys.argv[2]).read_bytes()))))


def timed(work: Callable[[], object], job: Json) -> list[float]:
    seconds = []
    for _ in range(job["repeats"]):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return seconds


def disagreement(ids: list[int], count: int, job: Json) -> float:
    """1 unless a greedy search gave docstruct's `count` tokens. Fewer bits may change later ones."""
    # llama.cpp keeps its keys and values in 16 bits.
    is_exact = job["precision"] == "fp32" and job["side"] != "llama.cpp"
    ours, compared = job["ours"]["ids"], count if is_exact else 4
    if min(len(ids), len(ours)) < count:
        sys.exit(f"error: the answers ended after {len(ids)} and {len(ours)} tokens")
    return float(ids[:compared] != ours[:compared])


def rank(scores: Callable[[Json], Iterable[float]], job: Json) -> Json:
    """Times `scores` on docstruct's pairs, sorted by length so that batches have little padding."""
    pairs: list[list[list[int]]] = []
    for example in job["ours"]["inputs"]:
        for start, end in itertools.pairwise([0, *itertools.accumulate(example["segments"])]):
            ids, types = example["ids"][start:end], example["token_types"][start:end]
            pairs.append([ids, types, [1] * len(ids)])
    order = sorted(range(len(pairs)), key=lambda index: len(pairs[index][0]))

    def padded(indices: list[int]) -> Json:
        width = len(pairs[indices[-1]][0])
        return {
            name: [(pairs[index][part] + [0] * width)[:width] for index in indices]
            for part, name in enumerate(["input_ids", "token_type_ids", "attention_mask"])
        }

    def work_in(size: int) -> Callable[[], list[float]]:
        batches = [padded(order[start : start + size]) for start in range(0, len(order), size)]
        return lambda: [float(score) for batch in batches for score in scores(batch)]

    theirs, ours = work_in(8)(), [job["ours"]["scores"][index] for index in order]
    work = min(map(work_in, BATCH_SIZES), key=lambda work: timed(work, {"repeats": 1}))
    return {
        "seconds": timed(work, job),
        "difference": math.dist(ours, theirs) / math.hypot(*theirs),
    }
