"""Rewrites Evidence Inference so that each prompt's article is only its gold evidence.

A model that does well on this, but not on the start of the real articles, can read a finding and
fails at finding it. The result is in the official layout, and needs only the standard library.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from xml.sax.saxutils import escape

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: list[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the data set's `annotations` folder")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    source: Path = arguments.source
    out: Path = arguments.out
    for folder in ["xml_files", "txt_files", "splits"]:
        (out / folder).mkdir(parents=True, exist_ok=True)

    by_prompt: dict[str, list[Row]] = defaultdict(list)
    for row in read_rows(source / "annotations_merged.csv"):
        if row["Valid Label"] == row["Valid Reasoning"] == "True":
            by_prompt[row["PromptID"]].append(row)

    # Each prompt becomes an article of its own, under the prompt's id.
    for prompt, rows in by_prompt.items():
        first = [row["Annotations"] for row in rows if row["UserID"] == rows[0]["UserID"]]
        text = " ".join(" ".join(first).split())
        (out / "txt_files" / f"PMC{prompt}.txt").write_text(text, encoding="utf-8")
        article = f"<article><front/><body><p>{escape(text)}</p></body></article>"
        (out / "xml_files" / f"PMC{prompt}.nxml").write_text(article, encoding="utf-8")
        for row in rows:
            row.update({"PMCID": prompt, "Evidence Start": "0", "Evidence End": str(len(text))})
    write_rows(out / "annotations_merged.csv", [row for rows in by_prompt.values() for row in rows])

    prompts = [
        row for row in read_rows(source / "prompts_merged.csv") if row["PromptID"] in by_prompt
    ]
    write_rows(out / "prompts_merged.csv", [row | {"PMCID": row["PromptID"]} for row in prompts])
    for split in ["train", "validation", "test"]:
        name = f"splits/{split}_article_ids.txt"
        articles = set((source / name).read_text().split())
        ids = [row["PromptID"] for row in prompts if row["PMCID"] in articles]
        (out / name).write_text("\n".join(ids))


if __name__ == "__main__":
    main()
