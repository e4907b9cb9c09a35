"""Copies documents with every passage directly under the title, as a control for `ask`.

The titles, file names and passages stay. Headings go, and items and rows become paragraphs.
"""

import argparse
import json
import subprocess
from itertools import pairwise
from pathlib import Path
from typing import Any


def flattened(rows: list[dict[str, Any]]) -> dict[str, Any]:
    kept = [row for row in rows if row["type"] not in ("title", "abstract")]
    kinds = ["article-title"] + ["p"] * (len(kept) - 1)
    ids = [row["node"] for row in kept]
    edges = [(ids[0], own, "parent") for own in ids[1:]]
    edges += [(before, own, "next") for before, own in pairwise(ids)]
    return {
        "nodes": [
            {"ix": row["node"], "content": row["text"], "ntype": kind}
            for row, kind in zip(kept, kinds, strict=True)
        ],
        "edges": [dict(zip(["src_ix", "tgt_ix", "etype"], edge, strict=True)) for edge in edges],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--binary", default="target/debug/docstruct")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for file in sorted(arguments.documents.iterdir()):
        lines = subprocess.check_output([arguments.binary, "convert", file, "--to", "nodes"])
        graph = flattened([json.loads(line) for line in lines.splitlines()])
        (arguments.out / f"{file.stem}.json").write_text(json.dumps(graph))


if __name__ == "__main__":
    main()
