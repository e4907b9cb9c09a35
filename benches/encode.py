"""Times docstruct's LED encoder against transformers', at LED-base size: `make bench`.

Both get the same fp32 weights, ids and number of threads (OMP_NUM_THREADS, or else every core),
and run in turn, each in its own process.
"""

import argparse
import itertools
import json
import math
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

# Not torch: on Linux, a child's peak memory starts from its parent's.
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[1]
OURS = ROOT / "target" / "debug" / "examples" / "time_encoder"
REFERENCE = [sys.executable, ROOT / "benches" / "reference.py"]
SAMPLE = ROOT / "recipes" / "sample" / "qasper"
QUESTION = (
    "Which data sets do the authors use to compare their own model with the two best systems?"
)
PARAGRAPHS_PER_SECTION = 6
LED_POSITIONS = 16384
TOLERANCE = 1e-3


@dataclass
class Measurement:
    seconds: float
    gigabytes: float


@dataclass
class Comparison:
    tokens: int
    theirs: Measurement
    ours: Measurement
    difference: float

    def row(self) -> str:
        theirs, ours = self.theirs, self.ours
        return (
            f"| {self.tokens:,} | {theirs.seconds:.2f} s | {ours.seconds:.2f} s "
            f"| {theirs.seconds / ours.seconds:.2f}× "
            f"| {theirs.gigabytes:.2f} GB | {ours.gigabytes:.2f} GB "
            f"| {theirs.gigabytes / ours.gigabytes:.2f}× | {self.difference:.1e} |"
        )


def long_document(tokens: int) -> dict[str, object]:
    """An ITG document of the sample's paragraphs, repeated until it has `tokens` words."""
    paragraphs = itertools.cycle(
        paragraph
        for path in sorted(SAMPLE.glob("*.json"))
        for paper in json.loads(path.read_text(encoding="utf-8")).values()
        for section in paper["full_text"]
        for paragraph in section["paragraphs"]
    )
    nodes: list[dict[str, str | None]] = []
    edges: list[dict[str, str | None]] = []

    def add(kind: str, text: str, parent: str | None) -> str:
        ix = f"bench_{len(nodes)}"
        if parent is not None:
            for source, relation in [(parent, "parent"), (nodes[-1]["ix"], "next")]:
                edges.append({"src_ix": source, "tgt_ix": ix, "etype": relation, "meta": None})
        nodes.append({"ix": ix, "content": text, "ntype": kind, "meta": None})
        return ix

    root = add("article-title", "A long document", None)
    words = 0
    while words < tokens:
        heading = add("title", "Another section", root)
        for paragraph in itertools.islice(paragraphs, PARAGRAPHS_PER_SECTION):
            add("p", paragraph, heading)
            words += len(paragraph.split())
    return {"nodes": nodes, "span_nodes": [], "edges": edges, "prefix": "bench", "meta": {}}


def run(*command: object) -> tuple[str, float]:
    """A command's output, and its peak resident memory in gigabytes."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if code := os.waitstatus_to_exitcode(status):
        sys.exit(f"error: `{' '.join(words)}` ended with status {code}")
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure(*command: object) -> Measurement:
    output, gigabytes = run(*command)
    seconds = json.loads(output.splitlines()[-1])["seconds"]
    return Measurement(statistics.median(seconds), gigabytes)


def compare(folder: Path, checkpoint: Path, tokens: int, repeats: int) -> Comparison:
    document = folder / "document.json"
    document.write_text(json.dumps(long_document(tokens)))
    our_file, their_file = folder / "ours.safetensors", folder / "theirs.safetensors"
    # Ours goes first, because it also makes the ids.
    print(f"{tokens:,} tokens: docstruct", file=sys.stderr)
    ours = measure(OURS, checkpoint, document, QUESTION, tokens, repeats, our_file)
    print(f"{tokens:,} tokens: transformers", file=sys.stderr)
    theirs = measure(*REFERENCE, "encode", checkpoint, our_file, repeats, their_file)
    our_states, their_states = (load_file(path)["hidden"] for path in [our_file, their_file])
    return Comparison(len(our_states), theirs, ours, float(abs(our_states - their_states).max()))


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    return f"{name[1] if name else platform.machine()}, {memory:.0f} GB of memory"


def pin_threads() -> str:
    """Fixes the count for both children, whose defaults need not agree."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    threads = os.environ.get("OMP_NUM_THREADS") or str(cores or 1)
    os.environ.update(OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads)
    return threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[4096, 16384], help="lengths")
    parser.add_argument("--repeats", type=int, default=3, help="passes, of which the median counts")
    parser.add_argument("--window", type=int, default=1024, help="attention window, both sides")
    args = parser.parse_args()
    if min(*args.tokens, args.repeats, args.window) < 1 or args.window % 2:
        parser.error("every number must be positive, and the window even")
    if not OURS.exists():
        sys.exit(f"error: {OURS} is missing; `make bench` builds it")

    threads = pin_threads()
    # transformers pads to a multiple of the window, and needs positions for the padding.
    positions = math.ceil(max(*args.tokens, LED_POSITIONS) / args.window) * args.window
    with tempfile.TemporaryDirectory() as name:
        checkpoint = Path(name) / "led"
        run(*REFERENCE, "build", checkpoint, positions, args.window)
        results = [compare(Path(name), checkpoint, tokens, args.repeats) for tokens in args.tokens]

    print(
        "| Tokens | transformers | docstruct | Speed-up "
        "| transformers peak RSS | docstruct peak RSS | Memory ratio | Max abs difference |"
    )
    print("|" + "---:|" * 8)
    for result in results:
        print(result.row())
    print(
        f"\nLED-base encoder, fp32, window {args.window:,}, median of {args.repeats}; "
        f"transformers {version('transformers')}, torch {version('torch')}; "
        f"{threads} threads on {hardware()}."
    )
    # Written so that NaN fails too.
    if not all(result.difference <= TOLERANCE for result in results):
        sys.exit(f"error: the outputs differ by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
