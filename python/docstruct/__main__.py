"""`python -m docstruct` is the command. Under torchrun, it is one of several ranks."""

import importlib.metadata
import os
import shutil
import sys


def binary() -> str:
    """The command that was installed with this package, or in a checkout the one on PATH."""
    own = importlib.metadata.distributions(name="docstruct")
    files = [file for found in own for file in found.files or [] if file.name == "docstruct"]
    path = str(files[0].locate()) if files else shutil.which("docstruct")
    return path or sys.exit("error: the command `docstruct` is missing; install the package again")


if int(os.environ.get("WORLD_SIZE", "1")) > 1:
    from ._distributed import main

    main(sys.argv[1:])
else:
    # A sweep starts its jobs by the path of the running program, which must not be Python.
    os.execv(binary(), ["docstruct", *sys.argv[1:]])
