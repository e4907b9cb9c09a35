"""Shows that reading takes time and memory in proportion to the input: `python benches/scaling.py`.

Each command runs on the smallest input, on a usual one, and on ten times the usual one. The first
run's cost, which is mostly that of starting, is taken off the other two.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECKPOINT = ROOT / "tests" / "fixtures" / "checkpoints" / "led"
WORDS = (ROOT / "recipes" / "starter" / "documents" / "kettle.md").read_text().split()
WORDS = [word for word in WORDS if word.isalpha()]
ENCODER = f"encoder = {{ type = 'led', checkpoint = '{CHECKPOINT}', max_tokens = 512 }}\n"
TASK = """[tasks.own]
type = 'question-answering'
data = { type = 'jsonl', path = '.' }
baselines = { answer = 'majority', evidence = 'bm25' }
"""

Sections = list[list[str]]
# Writes input of a given size into a folder, and returns the command's arguments.
Prepare = Callable[[Path, int], list[str]]


@dataclass
class Cost:
    seconds: float
    megabytes: float

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds - other.seconds, self.megabytes - other.megabytes)


def sections(count: int, paragraphs: int, seed: int = 0) -> Sections:
    choose = random.Random(seed).choices
    return [[" ".join(choose(WORDS, k=80)) for _ in range(paragraphs)] for _ in range(count)]


def markdown(document: Sections) -> str:
    return "# Title\n\n" + "".join("## Part\n\n" + "\n\n".join(s) + "\n\n" for s in document)


def tagged(document: Sections, section: str) -> str:
    return "".join(section.format("".join(f"<p>{p}</p>" for p in s)) for s in document)


def itg(document: Sections) -> str:
    nodes = [("article-title", "Title", 0)]
    for section in document:
        heading = len(nodes)
        nodes += [("title", "Part", 0), *(("p", text, heading) for text in section)]
    edges = [
        {"src_ix": str(source), "tgt_ix": str(index), "etype": kind}
        for index, (_, _, parent) in enumerate(nodes[1:], 1)
        for source, kind in [(parent, "parent"), (index - 1, "next")]
    ]
    listed = [{"ix": str(i), "ntype": n[0], "content": n[1]} for i, n in enumerate(nodes)]
    return json.dumps({"nodes": listed, "edges": edges})


WRITERS: dict[str, Callable[[Sections], str]] = {
    "md": markdown,
    "html": lambda document: "<h1>Title</h1>" + tagged(document, "<h2>Part</h2>{}"),
    "xml": lambda document: (
        f"<article><body>{tagged(document, '<sec><title>Part</title>{}</sec>')}</body></article>"
    ),
    "json": itg,
    "txt": lambda document: "\n\n".join(text for section in document for text in section),
}


def convert(ending: str) -> Prepare:
    def prepare(folder: Path, size: int) -> list[str]:
        (folder / f"d.{ending}").write_text(WRITERS[ending](sections(size, 5)))
        return ["convert", f"d.{ending}"]

    return prepare


def read(command: str, document: Callable[[int], Sections]) -> Prepare:
    def prepare(folder: Path, size: int) -> list[str]:
        (folder / "d.md").write_text(markdown(document(size)))
        (folder / "r.toml").write_text(ENCODER + "input.scope = 'section'\n" + TASK)
        return [*command.split(), "r.toml", "d.md", "--question", "Why?"]

    return prepare


def run(*flags: str) -> Prepare:
    def prepare(folder: Path, size: int) -> list[str]:
        with (folder / "train.jsonl").open("w") as train, (folder / "test.jsonl").open("w") as test:
            for number in range(size):
                document = sections(10, 5, number)
                (folder / f"{number}.md").write_text(markdown(document))
                for file, section in zip([train, train, test], document):
                    line = {"document": f"{number}.md", "question": "Why?", "answers": "no"}
                    print(json.dumps(line | {"evidence": section[0][:200]}), file=file)
        (folder / "r.toml").write_text(TASK)
        return ["run", "r.toml", *flags]

    return prepare


CASES: list[tuple[str, int, str, Prepare]] = [
    *((f"`convert` .{ending}", 400, "sections", convert(ending)) for ending in WRITERS),
    ("`inspect`", 500, "paragraphs in a section", read("inspect", lambda size: sections(1, size))),
    ("`inspect`", 500, "sections", read("inspect", lambda size: sections(size, 1))),
    ("`encode`", 100, "sections", read("encode --out e --device cpu", lambda n: sections(n, 1))),
    ("`run --dry-run`", 30, "documents", run("--dry-run")),
    ("`run`, BM25", 30, "documents", run()),
]


def measure(binary: Path, prepare: Prepare, size: int, repeats: int) -> Cost:
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            child = subprocess.Popen(
                [binary, *prepare(Path(folder), size)],
                cwd=folder,
                env={"DOCSTRUCT_CACHE": "cache", "OMP_NUM_THREADS": "1"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            log = child.stderr.read().decode() if child.stderr else ""
            _, status, usage = os.wait4(child.pid, 0)
            if status != 0:
                sys.exit(log)
            costs.append(Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(costs, key=lambda cost: cost.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target" / "debug" / "docstruct")
    parser.add_argument("--repeats", type=int, default=3, help="the quickest run counts")
    options = parser.parse_args()
    print("| Command | 1× | CPU time | At 10× | Ratio | Memory | At 10× | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for command, usual, unit, prepare in CASES:
        start, *costs = (
            measure(options.binary.resolve(), prepare, size, options.repeats)
            for size in (1, usual, 10 * usual)
        )
        one, ten = (cost - start for cost in costs)
        # On a busy machine, the cost of starting can vary by more than the smaller size takes.
        ratio = f"{ten.seconds / one.seconds:.1f}" if one.seconds > 0 else "lost in noise"
        print(
            f"| {command} | {usual} {unit} "
            f"| {one.seconds:.2f} s | {ten.seconds:.2f} s | {ratio} "
            f"| {one.megabytes:.0f} MB | {ten.megabytes:.0f} MB "
            f"| {ten.megabytes / one.megabytes:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
