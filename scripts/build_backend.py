"""pip's entry point: one wheel with the module and the command, on the environment's `torch`."""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)
from setup import TORCH, TORCH_VERSION, SetupError, check_build_tools

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

# maturin would warn that pip does not use it.
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or "target").resolve()
# pip installs what the wheel has here into `bin/`. maturin wants the folder in every hook.
SCRIPTS = Path("target/wheel-data/scripts")
SCRIPTS.mkdir(parents=True, exist_ok=True)


def installed_torch() -> importlib.metadata.Distribution:
    """Only under `--no-build-isolation` can it be missing, or another version."""
    torch = next(iter(importlib.metadata.distributions(name="torch")), None)
    if torch is None or torch.version.partition("+")[0] != TORCH_VERSION:
        found = f"torch {torch.version}" if torch else "no torch"
        raise SetupError(
            f"this environment has {found}, but docstruct needs {TORCH_VERSION}. Run "
            f"`pip install {TORCH}`, or leave out `--no-build-isolation`."
        )
    return torch


def stable_link(torch: importlib.metadata.Distribution) -> Path:
    """Each build gets a new environment, and a new path would recompile libtorch's wrapper."""
    folder = Path(str(torch.locate_file("torch"))).resolve()
    if (given := os.environ.get("LIBTORCH")) and Path(given).resolve() == folder:
        return Path(given).absolute()
    # Builds such as 2.11.0+cpu link other libraries, so each has its own path.
    name = "libtorch" + torch.version.removeprefix(TORCH_VERSION)
    link = TARGET / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    return link


def build_command(profile: str) -> None:
    """With the module, so that both have the same features and the crate is compiled once."""
    packages = ["--package=docstruct", "--package=docstruct-python", "--features=docstruct/wheel"]
    if subprocess.run(
        ["cargo", "build", f"--profile={profile}", *packages], check=False
    ).returncode:
        raise SetupError("cargo failed; the reason is above.")
    shutil.copy(TARGET / ("debug" if profile == "dev" else profile) / "docstruct", SCRIPTS)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, object] | None = None,
    metadata_directory: str | None = None,
) -> str:
    profile = str((config_settings or {}).get("profile", "release"))
    try:
        check_build_tools()
        libtorch = stable_link(installed_torch())
        # The wheel runs on pip's torch, so settings that were made for another must not count.
        for name in [name for name in os.environ if name.startswith("LIBTORCH")]:
            del os.environ[name]
        os.environ.update(LIBTORCH=str(libtorch), PYO3_PYTHON=sys.executable)
        build_command(profile)
    except SetupError as error:
        sys.exit(f"error: {error}")
    flags = [*maturin.get_maturin_pep517_args(config_settings), f"--profile={profile}"]
    wheel: str = maturin.build_wheel(wheel_directory, {"build-args": flags}, metadata_directory)
    return wheel
