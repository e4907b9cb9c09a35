"""Using a trained model."""

import json
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import torch

from . import _native
from ._arguments import PathLike, as_name, choices
from ._documents import Document, native
from ._errors import BadInput, DocstructWarning
from ._result import Result, parse

if TYPE_CHECKING:
    from .nn import StructuredModel


class Inputs(TypedDict):
    """What a model reads of one document: T tokens in S segments, and N nodes."""

    input_ids: torch.Tensor
    """[1, T], the segments end to end."""
    global_attention_mask: torch.Tensor
    """[1, T]"""
    token_type_ids: torch.Tensor | None
    """[1, T], for a backbone with token types."""
    emb: dict[str, torch.Tensor]
    """For each `emb` signal, the table's row for each token, [1, T]."""
    segments: list[int]
    """The length of each sequence that is encoded on its own."""
    segment_anchors: torch.Tensor
    """[S], the token that represents each segment."""
    node_ids: list[str]
    node_spans: torch.Tensor
    """[N, 2], each node's start and exclusive end."""
    node_anchors: torch.Tensor
    """[N], the token that represents each node."""
    candidates: torch.Tensor
    """[N], whether each node may be evidence."""


@dataclass(frozen=True)
class Encoding:
    """The encoder's states for T tokens and N nodes, on the CPU."""

    input_ids: torch.Tensor
    """[T]"""
    global_attention: torch.Tensor
    """[T]"""
    hidden: torch.Tensor
    """[T, width]"""
    nodes: torch.Tensor
    """[N, width], the state of each node's anchor token."""
    node_spans: torch.Tensor
    """[N, 2], each node's start and exclusive end."""
    node_ids: list[str]


def _warn_if_cut(tokens: int) -> None:
    if tokens:
        message = f"{tokens} tokens lie past the model's limit, and are left out"
        warnings.warn(message, DocstructWarning, stacklevel=3)


class Model:
    """A model that `load` has opened. Threads may share it, and their calls are then batched."""

    def __init__(self, path: Path, model: _native.Model) -> None:
        self._path, self._native = path, model

    def predict(
        self, document: Document | PathLike, question: str | None = None, top: int | None = None
    ) -> Result:
        """The model's prediction. `top` lists so many nodes as evidence, whatever their scores."""
        return parse(self._native.predict(native(document), question, top))

    def encode(self, document: Document | PathLike, question: str | None = None) -> Encoding:
        """The encoder's states. A model with a selector encodes only the selected nodes."""
        tensors, described = self._native.states(native(document), question)
        rows = json.loads(described)
        _warn_if_cut(rows["cut"])
        return Encoding(**tensors, node_ids=[row["node"] for row in rows["nodes"]])

    def inputs(self, document: Document | PathLike, question: str | None = None) -> Inputs:
        """The tokens and their structure, as the module of `to_torch` takes them."""
        read = json.loads(self._native.input(native(document), question))
        _warn_if_cut(read["cut"]["tokens"])
        nodes, types = read["nodes"], read.get("token_type_ids")

        def tensor(values: Any) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.int64)

        return Inputs(
            input_ids=tensor([read["input_ids"]]),
            global_attention_mask=tensor([read["global_attention"]]),
            token_type_ids=None if types is None else tensor([types]),
            emb={name: tensor([rows]) for name, rows in read["emb"].items()},
            segments=read["segments"],
            segment_anchors=tensor(read["segment_anchors"]),
            node_ids=[node["node"] for node in nodes],
            node_spans=tensor([[node["start"], node["end"]] for node in nodes]).view(-1, 2),
            node_anchors=tensor(read["node_anchors"]),
            candidates=tensor([node["candidate"] for node in nodes]).bool(),
        )

    def to_torch(self, **options: Any) -> "StructuredModel":
        """A copy of the model as an `nn.Module` on transformers, in fp32 and in evaluation mode.

        `options` go to `from_pretrained`, such as `attn_implementation="eager"`.
        """
        if not (self._path / "docstruct.json").exists():
            raise BadInput(f"{self._path.name}: `to_torch` needs the `model` folder of a run")
        # transformers is needed only here.
        from .nn import StructuredModel

        with tempfile.TemporaryDirectory() as scratch:
            _native.export_module(self._path, Path(scratch, "model"))
            return StructuredModel(Path(scratch, "model"), **options)

    def __repr__(self) -> str:
        return f"<Model {self._path}>"


def load(
    model: PathLike,
    *,
    task: str | None = None,
    profile: str | Iterable[str] | None = None,
    set: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> Model:
    """Opens the `model` folder of a run, or a recipe that needs no training.

    `task`, `profile` and `set` apply to a recipe.
    """
    name = as_name(model)
    return Model(Path(name).absolute(), _native.Model(name, task, choices(profile, set, device)))
