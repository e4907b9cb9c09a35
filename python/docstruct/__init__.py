"""Long-document models that read a document as a tree.

`read` gives a document, `Library` answers questions from files, `run` trains a recipe, and `load`
opens the result.
"""

# The extension module uses the libtorch that this import loads.
import torch as _torch  # noqa: F401

from . import _native
from ._documents import Document, Node, read
from ._errors import BadInput, DocstructWarning, Error
from ._library import Library
from ._model import Encoding, Inputs, Model, load
from ._progress import set_verbose
from ._result import Answer, Evidence, Result
from ._runs import Run, predictions, results, run

__version__: str = _native.VERSION
__all__ = [
    "Answer",
    "BadInput",
    "DocstructWarning",
    "Document",
    "Encoding",
    "Error",
    "Evidence",
    "Inputs",
    "Library",
    "Model",
    "Node",
    "Result",
    "Run",
    "load",
    "predictions",
    "read",
    "results",
    "run",
    "set_verbose",
]
