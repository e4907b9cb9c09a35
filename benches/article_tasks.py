"""Makes two tasks from Evidence Inference's articles: section roles, and abstracts from bodies.

Usage: python benches/article_tasks.py DATA/evidence-inference OUT
"""

import argparse
import json
import re
from pathlib import Path
from xml.etree import ElementTree

ROLES = {
    "introduction": r"introduction|background",
    "methods": r"method|material",
    "results": r"result",
    "discussion": r"discussion|conclusion",
}
SPLITS = {"train": "train", "dev": "validation", "test": "test"}
# How many test articles are summarised.
SUMMARIES = 20


def text_of(element: ElementTree.Element) -> str:
    """The running text, without the tables and figures that float in it."""
    floats = ("table-wrap", "fig")
    inner = (("" if it.tag in floats else text_of(it)) + (it.tail or "") for it in element)
    return (element.text or "") + "".join(inner)


def paragraphs(element: ElementTree.Element) -> list[str]:
    found: list[str] = []
    for child in element:
        if child.tag == "p":
            found.append(" ".join(text_of(child).split()))
        elif child.tag == "sec":
            found += paragraphs(child)
    return [text for text in found if text]


def labelled(body: ElementTree.Element) -> list[tuple[str, str]]:
    """Each paragraph of a top-level section whose heading names exactly one role."""
    found: list[tuple[str, str]] = []
    for section in body.findall("sec"):
        heading = "".join(text_of(it) for it in section.findall("title")).lower()
        roles = [role for role, words in ROLES.items() if re.search(words, heading)]
        if len(roles) == 1:
            found += [(text, roles[0]) for text in paragraphs(section)]
    return found


def write(path: Path, rows: list[dict[str, object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def as_html(texts: list[str]) -> dict[str, object]:
    """A flat document without title or headings, whose nodes are numbered from 1."""
    escaped = (text.replace("&", "&amp;").replace("<", "&lt;") for text in texts)
    return {"text": "".join(f"<p>{text}</p>" for text in escaped), "format": "html"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    for split, name in SPLITS.items():
        roles: list[dict[str, object]] = []
        summaries: list[dict[str, object]] = []
        for number in (arguments.data / "splits" / f"{name}_article_ids.txt").read_text().split():
            path = arguments.data / "xml_files" / f"PMC{number}.nxml"
            root = ElementTree.parse(path).getroot() if path.exists() else None
            body = None if root is None else root.find(".//body")
            if root is None or body is None:
                continue
            if found := labelled(body):
                labels = {f"document_{place}": role for place, (_, role) in enumerate(found, 1)}
                document = as_html([text for text, _ in found])
                roles.append({"id": number, **document, "node_labels": labels})
            abstract = root.find(".//abstract")
            if abstract is not None and paragraphs(abstract) and paragraphs(body):
                summary = " ".join(paragraphs(abstract))
                summaries.append({"id": number, **as_html(paragraphs(body)), "summary": summary})
        write(arguments.out / "roles" / f"{split}.jsonl", roles)
        if split == "test":
            write(arguments.out / "abstracts" / f"{split}.jsonl", summaries[:SUMMARIES])


if __name__ == "__main__":
    main()
