"""Shows docstruct's messages and progress on stderr, in a terminal or a notebook."""

import json
import sys
import warnings
from typing import Any

from tqdm import tqdm

from ._errors import DocstructWarning

_bars: dict[int, Any] = {}
_is_verbose = True


def set_verbose(verbose: bool) -> None:
    """Turns messages and progress bars on or off. Warnings go through `warnings` either way."""
    global _is_verbose
    _is_verbose = verbose


def _advance(event: dict[str, Any]) -> None:
    if event["id"] not in _bars:
        # Quick work gets no bar.
        _bars[event["id"]] = tqdm(
            desc=event["label"],
            total=event["total"],
            initial=event["done"],
            unit="B" if event["in_bytes"] else "it",
            unit_scale=event["in_bytes"],
            leave=False,
            delay=0.3,
        )
    bar = _bars[event["id"]]
    bar.set_postfix_str(event["detail"], refresh=False)
    bar.update(event["done"] - bar.n)


def show(events: str) -> None:
    for event in json.loads(events):
        if "warning" in event:
            # Level 3 is the caller of the package's function.
            warnings.warn(event["warning"], DocstructWarning, stacklevel=3)
        elif "end" in event:
            if (bar := _bars.pop(event["end"], None)) is not None:
                bar.close()
        elif _is_verbose and "note" in event:
            tqdm.write(event["note"], file=sys.stderr)
        elif _is_verbose:
            _advance(event)
