"""Questions about many files at once."""

from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._arguments import PathLike, as_name, as_path, choices, several
from ._result import Result, parse


class Library:
    """Files and folders that are read and indexed once, with a model that answers from all."""

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        model: PathLike | None = None,
        *,
        profile: str | Iterable[str] | None = None,
        set: Mapping[str, Any] | None = None,
        device: str = "auto",
    ) -> None:
        """`model` is a run's `model` folder or a recipe that needs no training, by default `ask`.

        `profile` and `set` change a recipe, as in `run`.
        """
        given: list[PathLike] = several(paths)
        name = None if model is None else as_name(model)
        files = [as_path(path) for path in given]
        self._native = _native.Library(files, name, choices(profile, set, device))

    @property
    def paths(self) -> list[str]:
        """The files that were read."""
        return self._native.paths()

    def ask(self, question: str, top: int = 3) -> Result:
        """The answer, if the documents give one, and the `top` best passages."""
        return parse(self._native.ask(question, top))

    def __repr__(self) -> str:
        return f"<Library of {len(self.paths)} documents>"
