"""Training recipes, and their scores and predictions as rows."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._arguments import PathLike, Runs, as_name, as_path, choices, plain, several, to_json
from ._documents import Document
from ._errors import BadInput

Row = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """One task of a recipe, finished with one seed."""

    task: str
    seed: int
    dev: dict[str, float]
    test: dict[str, float]
    folder: Path
    protocol: str
    """How the scores were computed."""

    @property
    def model(self) -> Path:
        """The folder that `load` and `Library` take."""
        return self.folder / "model"

    def predictions(self, split: str = "test") -> list[Row]:
        """A row for each example of the split."""
        return predictions(self.folder, split)


def _example(row: Mapping[str, Any]) -> Row:
    """The rows are stored elsewhere, so a document goes by its absolute path or its content."""
    example = dict(row)
    for key in [key for key in row if str(key).lower() == "document"]:
        if isinstance(row[key], Document):
            example |= {"text": example.pop(key)._native.itg(), "format": "itg"}
        elif isinstance(path := plain(row[key]), str) and path:
            example[key] = as_path(path).absolute()
    converted: Row = plain(example)
    return converted


def _json_lines(split: str, rows: Any) -> str:
    lines = []
    for index, row in enumerate(rows.to_dict("records") if hasattr(rows, "iloc") else rows):
        place = f"data[{split!r}][{index}]"
        if not isinstance(row, Mapping):
            raise BadInput(
                f"{place} is a {type(row).__name__}; give a list of dicts or a DataFrame"
            )
        lines.append(to_json(_example(row), place) + "\n")
    return "".join(lines)


def run(
    recipe: PathLike,
    *,
    task: str | Iterable[str] | None = None,
    seed: int | Iterable[int] | None = None,
    profile: str | Iterable[str] | None = None,
    set: Mapping[str, Any] | None = None,
    data: Mapping[str, Iterable[Any]] | None = None,
    out: PathLike | None = None,
    device: str = "auto",
    force: bool = False,
    replace_changed: bool = False,
) -> list[Run]:
    """Trains and scores a recipe as `docstruct run` does, and returns a `Run` per task and seed.

    `set` maps dotted keys to values. `data` replaces one task's data: it maps `train`, `dev` and
    `test` to DataFrames, or to dicts with the keys of the JSON lines. A row's `document` is a path
    or a `Document`.

    Ctrl-C saves the run and raises `KeyboardInterrupt`. The same call then continues it.
    """
    folder = None if out is None else as_path(out)
    runs = Runs(several(task), several(seed), folder, force, replace_changed)
    lines = None if data is None else {name: _json_lines(name, it) for name, it in data.items()}
    finished = json.loads(_native.run(as_name(recipe), runs, lines, choices(profile, set, device)))
    return [
        Run(
            **{key: own["scores"][key] for key in ["task", "seed", "dev", "test"]},
            folder=Path(own["folder"]),
            protocol=own["protocol"],
        )
        for own in finished
    ]


def results(folders: PathLike | Iterable[PathLike] = "runs") -> list[Row]:
    """A row for each finished run below `folders`, each split and each metric.

    Its keys are `recipe`, `task`, `seed`, `split`, `metric`, `value` and `folder`.
    """
    given: list[PathLike] = several(folders)
    rows: list[Row] = json.loads(_native.results([as_path(folder) for folder in given]))
    return rows


def predictions(folder: PathLike, split: str = "test") -> list[Row]:
    """The prediction records in a run's folder. `pandas.json_normalize` gives their columns."""
    path = as_path(folder) / f"predictions-{split}.jsonl"
    try:
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    except (OSError, ValueError) as error:
        raise BadInput(f"{path}: not the predictions of a finished run: {error}") from None
