"""Documents as trees of nodes."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import _native
from ._arguments import PathLike, as_path
from ._html import element

MOST_SHOWN = 200


@dataclass(frozen=True)
class Node:
    """A heading, paragraph, list item, table row or other piece of a document."""

    id: str
    parent: str | None
    """The id of the heading or list item above it. The title has none."""
    type: str
    heading_path: list[str]
    """The headings above it, outermost first, without the title."""
    page: int | None
    text: str


class Document:
    """A parsed file. `read` makes one."""

    def __init__(self, path: PathLike) -> None:
        self._native = _native.Document(as_path(path))

    @cached_property
    def nodes(self) -> list[Node]:
        """All nodes in reading order, the title first. `pandas.DataFrame` takes the list."""
        keys = ["node", "parent", "type", "heading_path", "page", "text"]
        return [Node(*(row[key] for key in keys)) for row in json.loads(self._native.rows())]

    @property
    def title(self) -> str:
        """The document's own title, or else its file's name."""
        return self.nodes[0].text

    def outline(self) -> str:
        """An indented line for each node, as `convert --to outline` prints it."""
        return self._native.outline()

    def to_itg(self) -> dict[str, Any]:
        """The document as an intertextual graph, as `convert` prints it."""
        graph: dict[str, Any] = json.loads(self._native.itg())
        return graph

    def __repr__(self) -> str:
        return f"<Document {self.title!r} with {len(self.nodes)} nodes>"

    def _repr_html_(self) -> str:
        parts = []
        for node in self.nodes[:MOST_SHOWN]:
            depth = len(node.heading_path)
            if node.parent is None:
                parts.append(element("h2", node.text))
            elif node.type in ("title", "abstract"):
                parts.append(element(f"h{min(3 + depth, 6)}", node.text, f"margin-left:{depth}em"))
            else:
                look = ";display:list-item;list-style-position:inside" * (node.type == "li")
                tag = "pre" if node.type == "code" else "p"
                parts.append(element(tag, node.text, f"margin-left:{depth}em{look}"))
        if len(self.nodes) > MOST_SHOWN:
            parts.append(element("i", f"and {len(self.nodes) - MOST_SHOWN} more nodes"))
        return f'<div style="max-height:30em;overflow:auto">{"".join(parts)}</div>'


def read(path: PathLike) -> Document:
    """Reads a PDF, Word, Markdown, HTML, text, JATS, TEI, docling or ITG file, by its extension."""
    return Document(path)


def native(document: Document | PathLike) -> _native.Document:
    return (document if isinstance(document, Document) else read(document))._native
