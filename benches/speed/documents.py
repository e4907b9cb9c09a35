"""The documents and questions that all sides read."""

import html
import itertools
import json
from pathlib import Path

from cases import Json

SAMPLE = Path(__file__).resolve().parents[2] / "recipes" / "sample" / "qasper"
QUESTION = (
    "Which data sets do the authors use to compare their own model with the two best systems?"
)
ANSWER = "They use two collections of news articles, and a smaller one of questions about papers."
PARAGRAPHS_PER_SECTION = 6


def long_paper(tokens: int, folder: Path) -> list[Json]:
    """The sample's paragraphs, repeated until they have `tokens` words."""
    paragraphs = itertools.cycle(
        paragraph
        for path in sorted(SAMPLE.glob("*.json"))
        for paper in json.loads(path.read_bytes()).values()
        for section in paper["full_text"]
        for paragraph in section["paragraphs"]
    )
    parts, words = ["<h1>A long paper</h1>"], 0
    while words < tokens:
        section = list(itertools.islice(paragraphs, PARAGRAPHS_PER_SECTION))
        parts += ["<h2>Another section</h2>", *(f"<p>{html.escape(text)}</p>" for text in section)]
        words += len(" ".join(section).split())
    path = folder / f"paper-{tokens}.html"
    path.write_text("\n".join(parts), encoding="utf-8")
    return [{"document": str(path), "question": QUESTION, "answer": ANSWER}]


def prompt(tokens: int, folder: Path) -> list[Json]:
    """A request that an instruction-tuned model answers at length."""
    return [{**long_paper(tokens, folder)[0], "question": "Write a long summary of this article."}]


def qasper(data: Path, folder: Path) -> list[Json]:
    """The first six papers of train, each with its first question."""
    papers = json.loads(next(data.glob("*train*.json")).read_bytes()).values()
    examples: list[Json] = []
    for paper in itertools.islice(papers, 6):
        texts = [text for section in paper["full_text"] for text in section["paragraphs"]]
        path = folder / f"qasper-{len(examples)}.html"
        path.write_text("".join(f"<p>{html.escape(text)}</p>" for text in texts), encoding="utf-8")
        question = paper["qas"][0]["question"]
        examples.append({"document": str(path), "question": question, "answer": ""})
    return examples


def conditionalqa(data: Path, folder: Path) -> list[Json]:
    """The pages of dev at the quartiles of length, each with its first answered question."""
    answered = [item for item in json.loads((data / "dev.json").read_bytes()) if item["answers"]]
    first = {question["url"]: question for question in reversed(answered)}
    pages = json.loads((data / "documents.json").read_bytes())
    pages = [page for page in pages if page["url"] in first]
    pages.sort(key=lambda page: len(" ".join(page["contents"]).split()))
    examples = []
    for quartile in [1, 2, 3]:
        page, path = pages[len(pages) * quartile // 4], folder / f"page-{quartile}.html"
        # A row outside a table is not HTML.
        elements = [
            f"<p>{element[4:-5]}</p>" if element.startswith("<tr>") else element
            for element in page["contents"]
        ]
        title = f"<title>{html.escape(page['title'])}</title>"
        path.write_text("\n".join([title, *elements]), encoding="utf-8")
        question = first[page["url"]]
        answer = " ".join(" ".join([text, *rest]) for text, rest in question["answers"])
        asked = f"{question['scenario']} {question['question']}"
        examples.append({"document": str(path), "question": asked, "answer": answer})
    return examples
