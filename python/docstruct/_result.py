"""A model's prediction."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

from ._html import element


@dataclass(frozen=True)
class Answer:
    """A generated answer, with the conditions under which it holds."""

    text: str
    conditions: list[str] = field(default_factory=list)
    score: float | None = None


@dataclass(frozen=True)
class Evidence:
    """A node that supports a prediction."""

    document: str
    node: str
    heading_path: list[str]
    text: str
    score: float
    page: int | None = None
    below_threshold: bool = False

    def place(self) -> str:
        """The file, headings and page, in words."""
        parts = [self.document, " > ".join(self.heading_path), self.page and f"page {self.page}"]
        return ", ".join(part for part in parts if part)


@dataclass(frozen=True)
class Result:
    """What a model says about a document. Outputs that it does not have are `None`."""

    question: str | None
    answers: list[Answer] | None
    """Empty if the documents do not say."""
    evidence: list[Evidence] | None
    """The best first."""
    label: str | None
    labels: list[str] | None
    probabilities: dict[str, float] | None
    node_labels: dict[str, str] | None
    summary: str | None
    value: float | None
    record: dict[str, Any] = field(repr=False)
    """All keys of the command line's `--json`, such as `cut` for what did not fit."""

    def _headline(self) -> str:
        if self.answers is not None:
            return "; ".join(answer.text for answer in self.answers) or "The documents do not say."
        outputs = [self.label, self.labels, self.summary, self.value, self.node_labels]
        return next((str(output) for output in outputs if output is not None), "")

    def _repr_html_(self) -> str:
        parts = [element("p", self.question or "", "opacity:.7")]
        parts.append(element("p", self._headline(), "font-weight:bold;font-size:1.15em"))
        for answer in self.answers or []:
            parts += [element("p", f"if {condition}") for condition in answer.conditions]
        for passage in self.evidence or []:
            place = element("small", f"{passage.place()} ({passage.score:.2f})")
            parts.append(f"<blockquote>{place}{element('p', passage.text)}</blockquote>")
        if unread := self.record.get("unread_count"):
            parts.append(element("i", f"Nodes that were not read in full: {unread}"))
        return f"<div>{''.join(parts)}</div>"


def parse(text: str) -> Result:
    record = json.loads(text)
    values = {own.name: record.get(own.name) for own in fields(Result)} | {"record": record}
    if values["answers"]:
        values["answers"] = [Answer(**answer) for answer in record["answers"]]
    if values["evidence"]:
        shared = {"document": record["document"]}
        values["evidence"] = [Evidence(**shared | own) for own in record["evidence"]]
    return Result(**values)
