"""Python's values in the form that the extension module takes."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ._errors import BadInput

T = TypeVar("T")
PathLike = str | os.PathLike[str]


class Choices(NamedTuple):
    profiles: list[str]
    settings: str
    device: str


class Runs(NamedTuple):
    tasks: list[str]
    seeds: list[int]
    out: Path | None
    force: bool
    replace_changed: bool


def several(value: T | Iterable[T] | None) -> list[T]:
    """One value stands for a list of it."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def as_name(path: PathLike) -> str:
    """Unlike `Path`, this keeps the `./` that tells a folder from a shipped recipe."""
    return os.path.expanduser(path)


def plain(value: Any, missing: Any = None) -> Any:
    """`value` in JSON's types, with `missing` for what pandas counts as missing."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    is_nan = isinstance(value, float) and math.isnan(value)
    if value is None or is_nan or type(value).__name__ in ("NAType", "NaTType"):
        return missing
    if isinstance(value, Mapping):
        return {str(key): plain(inner, missing) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner, missing) for inner in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return value


def to_json(value: Any, place: str) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise BadInput(f"{place}: {error}") from None


def choices(
    profile: str | Iterable[str] | None, settings: Mapping[str, Any] | None, device: object
) -> Choices:
    # In a recipe, `false` unsets a key.
    return Choices(several(profile), to_json(plain(settings or {}, False), "`set`"), str(device))
