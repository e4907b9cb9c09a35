"""Checks that a model can learn 8 real QASPER questions by heart.

The questions come in pairs about one paper, with different answers and evidence, so the model
has to read both the question and the paper. Needs `make build` and, for the tokenizer,
`python3 scripts/setup.py --reference`.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

DOCSTRUCT = Path(__file__).resolve().parents[1] / "target" / "debug" / "docstruct"
CHECKPOINT = "facebook/bart-base"
PAPERS = 4
# A little under LED's 1,024 tokens, since the count is an estimate.
BUDGET = 1010
REQUIRED_F1 = 0.9
RECIPES = {
    "led-emb-depth-tok-type": [
        f"encoder.checkpoint={CHECKPOINT}",
        "encoder.max_tokens=1024",
        "optimizer.lr=1e-4",
    ],
    # The chat template, the prompt and another tokenizer need more room.
    "llama-vanilla": [
        "encoder.checkpoint=HuggingFaceTB/SmolLM2-135M-Instruct",
        "encoder.max_tokens=1536",
        "optimizer={lr=1e-3, schedule='linear'}",
        "tasks.qasper.train.warmup=0",
        "runtime.activation_checkpointing=false",
    ],
}

Json = dict[str, Any]


@dataclass
class Choice:
    """A question with one of its annotations."""

    question: Json
    annotation: Json
    answer: str
    evidence: frozenset[str]

    @property
    def key(self) -> str:
        """Equal for answers that the official metric hardly tells apart."""
        words = re.sub(r"[^\w\s]", "", self.answer.lower()).split()
        return " ".join(sorted(set(words) - {"a", "an", "the"}))


@cache
def tokenizer() -> Any:
    return Tokenizer.from_file(hf_hub_download(CHECKPOINT, "tokenizer.json"))


@cache
def count(text: str) -> int:
    return len(tokenizer().encode(" " + text.strip(), add_special_tokens=False).ids)


def paragraphs(paper: Json) -> list[str]:
    return [text for section in paper["full_text"] for text in section["paragraphs"]]


def input_length(paper: Json) -> int:
    """Tokens with the longest question, three control tokens and one more per node."""
    headings = [(part["section_name"] or "").split(" ::: ")[-1] for part in paper["full_text"]]
    nodes = [paper["title"], "Abstract", paper["abstract"], *headings, *paragraphs(paper)]
    question = max(count(entry["question"]) for entry in paper["qas"])
    return question + 3 + sum(count(text) + 1 for text in nodes)


def choices(paper: Json) -> Iterator[Choice]:
    """Annotations with a worded answer whose evidence strings are each exactly one paragraph."""
    texts = [paper["abstract"], *paragraphs(paper)]
    for question in paper["qas"]:
        for annotation in question["answers"]:
            fields = annotation["answer"]
            answer = ", ".join(fields["extractive_spans"]) or fields["free_form_answer"]
            evidence = fields["evidence"]
            choice = Choice(question, annotation, answer, frozenset(evidence))
            # The official metric compares strings, and counts a repeated one twice.
            reachable = len(choice.evidence) == len(evidence) and all(
                text and text == text.strip() and texts.count(text) == 1 for text in evidence
            )
            if choice.key and evidence and reachable and not fields["unanswerable"]:
                yield choice


def keeping(paper: Json, pair: tuple[Choice, Choice], kept: frozenset[str]) -> Json:
    sections = [
        section | {"paragraphs": [text for text in section["paragraphs"] if text in kept]}
        for section in paper["full_text"]
    ]
    return paper | {
        "full_text": [section for section in sections if section["paragraphs"]],
        "figures_and_tables": [],
        "qas": [choice.question | {"answers": [choice.annotation]} for choice in pair],
    }


def cut(paper: Json, pair: tuple[Choice, Choice]) -> Json:
    """The paper with the evidence, and then as many other paragraphs as fit."""
    kept = pair[0].evidence | pair[1].evidence
    for text in paragraphs(paper):
        if text.strip() and input_length(keeping(paper, pair, kept | {text})) <= BUDGET:
            kept |= {text}
    return keeping(paper, pair, kept)


def select(papers: dict[str, Json]) -> dict[str, Json]:
    candidates = [
        (name, (first, second))
        for name, paper in sorted(papers.items())
        for first, second in itertools.combinations(choices(paper), 2)
        if first.question["question"] != second.question["question"]
        and first.key != second.key
        and first.evidence != second.evidence
    ]
    candidates.sort(key=lambda candidate: sum(count(choice.answer) for choice in candidate[1]))
    selected: dict[str, Json] = {}
    answers: set[str] = set()
    for name, pair in candidates:
        keys = {choice.key for choice in pair}
        if name in selected or keys & answers:
            continue
        paper = cut(papers[name], pair)
        if 0.9 * BUDGET <= input_length(paper) <= BUDGET:
            selected[name] = paper
            answers |= keys
            if len(selected) == PAPERS:
                return selected
    sys.exit(f"error: {len(selected)} papers have two suitable questions, and {PAPERS} are needed")


def prepare(source: Path, data: Path) -> None:
    papers: dict[str, Json] = {}
    for path in sorted(source.glob("qasper-*.json")):
        papers |= json.loads(path.read_text(encoding="utf-8"))
    if not papers:
        sys.exit(f"error: {source} has no QASPER files (qasper-*.json)")
    if data.resolve() == source.resolve():
        sys.exit(f"error: the cut papers would overwrite {source}; choose another --out")
    selected = select(papers)
    for name, paper in selected.items():
        print(f"{name}: cut to about {input_length(paper):,} tokens", file=sys.stderr)
    data.mkdir(parents=True, exist_ok=True)
    for split in ["train", "dev", "test"]:
        (data / f"qasper-{split}-v0.3.json").write_text(json.dumps(selected, indent=1))


def fit(recipe: str, out: Path, steps: int, overrides: list[str]) -> dict[str, float]:
    settings = [
        f"tasks.qasper.data.path={out / 'data'}",
        "tasks.qasper.pretrain=false",
        f"tasks.qasper.train.steps={steps}",
        "tasks.qasper.train.batch=2",
        "encoder.dropout=0",
        "tasks.qasper.heads.evidence.class_weights=balanced",
        *RECIPES[recipe],
        *overrides,
    ]
    command = [str(DOCSTRUCT), "run", recipe, "--task", "qasper"]
    command += ["--out", str(out / "run")]
    for setting in settings:
        command += ["--set", setting]
    if code := subprocess.run(command, check=False).returncode:
        sys.exit(f"error: docstruct ended with status {code}")
    metrics = json.loads((out / "run" / "qasper" / "seed-42" / "metrics.json").read_text())
    return {name: metrics["test"][name] for name in ["answer_f1", "evidence_f1"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qasper", type=Path, help="a folder with QASPER's official files")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the data and the run")
    parser.add_argument("--recipe", choices=RECIPES, default=next(iter(RECIPES)))
    parser.add_argument("--steps", type=int, default=48, help="training steps of two examples")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="passed on to docstruct"
    )
    args = parser.parse_args()
    prepare(args.qasper, args.out / "data")
    if not DOCSTRUCT.exists():
        sys.exit(f"error: {DOCSTRUCT} is missing; `make build` builds it")
    scores = fit(args.recipe, args.out.resolve(), args.steps, args.set)
    print(", ".join(f"{name} {score:.3f}" for name, score in scores.items()))
    if not all(score >= REQUIRED_F1 for score in scores.values()):
        sys.exit(f"error: both scores must reach {REQUIRED_F1}")


if __name__ == "__main__":
    main()
