"""Puts libtorch and the Python tools into `.venv`. Does nothing once they are there."""

from __future__ import annotations

import argparse
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

VENV = Path(__file__).resolve().parents[1] / ".venv"
PYTHON = VENV / "bin" / "python"

# Each release of the `tch` crate builds against exactly one libtorch.
TORCH_VERSION = "2.11.0"
TORCH = f"torch=={TORCH_VERSION}"
# All that the wheel's CPU library needs of CUDA: 1.2 GB in place of 4.5 GB.
SLIM = [TORCH, "nvidia-cuda-cupti==13.0.85", "nvidia-cuda-runtime==13.0.96"]
REFERENCE = ["transformers==5.27.1", "peft==0.22.0", "tensorboard==2.22.0", "sentencepiece==0.2.3"]
PEERS = ["onnxruntime==1.32.0", "onnx==1.24.0", "ctranslate2==4.9.5", "gguf==0.19.0"]
TEST = ["pytest==9.2.0", "pandas==3.1.2", "nbclient==0.11.0", "ipykernel==7.4.0"]
LINT = ["ruff==0.17.8", "mypy==2.5.0"]


class SetupError(Exception):
    """Something that the user has to fix; the message says how."""


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def check_build_tools() -> None:
    if not shutil.which("cargo"):
        raise SetupError("cargo is not on PATH. Install Rust from https://rustup.rs.")
    check_compiler()


def check_compiler() -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise SetupError(
            f"no C++ compiler: `{compiler[0]}` is not on PATH. Install one (on Debian or Ubuntu, "
            "`apt install g++`), or name it in CXX."
        )


def check_own_libtorch(folder: Path) -> None:
    fix = (
        f"Point LIBTORCH at libtorch {TORCH_VERSION} (the folder with include/ and lib/), or "
        "`unset LIBTORCH` and run `make setup` to have it installed."
    )
    include = Path(os.environ.get("LIBTORCH_INCLUDE") or folder) / "include" / "torch"
    # The numbers moved between these two headers.
    headers = [include / "headeronly/version.h", include / "csrc/api/include/torch/version.h"]
    text = "".join(header.read_text() for header in headers if header.is_file())
    version = ".".join(re.findall(r"#define TORCH_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text)[:3])
    if not version:
        raise SetupError(f"LIBTORCH is `{folder}`, which has no libtorch headers. {fix}")
    if version != TORCH_VERSION:
        raise SetupError(
            f"LIBTORCH is `{folder}`, which holds libtorch {version}, but docstruct needs "
            f"{TORCH_VERSION}. {fix}"
        )


def create_venv() -> None:
    # pip comes last, so an interrupted attempt is repeated.
    if PYTHON.exists() and (VENV / "bin" / "pip").exists():
        return
    if sys.version_info < (3, 10):  # noqa: UP036 (any system Python may run this script)
        raise SetupError(
            f"torch {TORCH_VERSION} needs Python 3.10 or later, and this is "
            f"{platform.python_version()}. Name another, as in `make setup PYTHON=python3.12`."
        )
    if not all(importlib.util.find_spec(module) for module in ["venv", "ensurepip"]):
        raise SetupError(
            "this Python cannot create virtual environments. Install its `venv` module (on Debian "
            "or Ubuntu, `apt install python3-venv`)."
        )
    if subprocess.run([sys.executable, "-m", "venv", str(VENV)], check=False).returncode:
        raise SetupError(f"could not create {VENV}; the reason is above.")


def site_packages() -> Path:
    # Asked, not guessed: another Python than this one may have created the environment.
    query = "import sysconfig; print(sysconfig.get_path('platlib'))"
    return Path(output_of(str(PYTHON), "-c", query)).resolve()


def is_installed(site: Path, requirement: str) -> bool:
    name, version = requirement.split("==")
    stem = f"{name.replace('-', '_')}-{version}"
    # A local label, as in 2.11.0+cpu, is the same release.
    return any(any(site.glob(f"{stem}{label}.dist-info")) for label in ["", "+*"])


def pip_install(*arguments: str) -> None:
    print("Installing", " ".join(arguments), file=sys.stderr)
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise SetupError("pip failed; the reason is above. The same command tries again.")


def install_missing(site: Path, requirements: list[str], *flags: str) -> None:
    if missing := [item for item in requirements if not is_installed(site, item)]:
        pip_install(*flags, *missing)


def install_whole_torch(site: Path) -> None:
    # Only pip can tell whether torch has all its dependencies, and it takes seconds to.
    done = VENV / f"torch-{TORCH_VERSION}.whole"
    if not (done.exists() and is_installed(site, TORCH)):
        pip_install(TORCH)
        done.touch()


def slim_set_links() -> bool:
    """Whether Rust links with lld here, as it does from 1.90 on x86-64 Linux.

    torch-sys always names libtorch_cuda, whose missing dependencies GNU ld refuses.
    """
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return False
    version = shutil.which("rustc") and re.match(r"rustc 1\.(\d+)", output_of("rustc", "-V"))
    return not version or int(version[1]) >= 90


def link_libtorch(site: Path) -> None:
    """Gives `.cargo/config.toml` a path that does not depend on Python's version."""
    link, target = VENV / "libtorch", site / "torch"
    if link.resolve() != target.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(target, VENV.resolve()))


def set_up(*, cuda: bool, reference: bool, peers: bool, lint: bool, test: bool) -> None:
    reference = reference or test
    check_build_tools()
    own_libtorch = os.environ.get("LIBTORCH")
    if own_libtorch is not None:
        check_own_libtorch(Path(own_libtorch))
        if not (reference or peers or lint):
            return

    create_venv()
    site = site_packages()
    if own_libtorch is None:
        if cuda or reference or shutil.which("nvidia-smi") or not slim_set_links():
            install_whole_torch(site)
        elif not any(site.glob(f"torch-{TORCH_VERSION}+*.dist-info")):
            # A labelled build was put there by the user, and has its own dependencies.
            install_missing(site, SLIM, "--no-deps")
        link_libtorch(site)
    if reference:
        # Python imports the wheel even if Rust links another libtorch.
        install_whole_torch(site)
        install_missing(site, REFERENCE)
    if peers:
        install_missing(site, PEERS)
    if test:
        install_missing(site, TEST)
    if lint:
        install_missing(site, LINT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, description in [
        ("--cuda", "install all of torch, for a GPU (the default if nvidia-smi is on PATH)"),
        ("--reference", "also install transformers and all of torch, for fixtures and benchmarks"),
        ("--peers", "also install ONNX Runtime and CTranslate2, for benchmarks"),
        ("--test", "also install what --reference does, pytest, pandas and Jupyter's client"),
        ("--lint", "also install ruff and mypy"),
    ]:
        parser.add_argument(flag, action="store_true", help=description)
    try:
        set_up(**vars(parser.parse_args()))
    except SetupError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
