"""Running one side in a process of its own, and what it ran on."""

import json
import os
import platform
import re
import subprocess
import sys
import threading
from pathlib import Path

from cases import Json


class SideFailed(Exception):
    """A process ended without a result."""


def gpu(field: str) -> str:
    index = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    command = ["nvidia-smi", f"--id={index}", f"--query-gpu={field}", "--format=csv,noheader"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def run(command: list[object], job: Json, file: Path, on_gpu: bool, variables: Json) -> Json:
    """What `command` prints for `job`, with its peak memory in `gigabytes`: resident memory, or
    what the GPU has in use."""
    file.write_text(json.dumps(job))
    words, ended, used = [str(word) for word in [*command, file]], threading.Event(), [0.0]

    def watch() -> None:
        while on_gpu and not ended.wait(0.05):
            used.append(float(gpu("memory.used").split()[0]) * 2**20)

    threading.Thread(target=watch, daemon=True).start()
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, text=True, env=os.environ | variables
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    ended.set()
    if code := os.waitstatus_to_exitcode(status):
        raise SideFailed(f"`{' '.join(words)}` ended with status {code}")
    resident = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {**json.loads(output), "gigabytes": (max(used) if on_gpu else resident) / 1e9}


def pin_threads() -> str:
    """Fixes the count for all sides, whose defaults need not agree."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    threads = os.environ.get("OMP_NUM_THREADS") or str(cores or 1)
    os.environ.update(OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads)
    return threads


def cpu_info(key: str) -> str:
    info = Path("/proc/cpuinfo")
    value = re.search(rf"{key}\s*: (.+)", info.read_text() if info.exists() else "")
    return value[1] if value else ""


def has_flag(name: str) -> bool:
    return name in cpu_info("flags").split()


def processor() -> str:
    flags = ", ".join(filter(has_flag, ["avx2", "avx512_vnni", "avx512_bf16", "amx_bf16"]))
    return f"{cpu_info('model name') or platform.machine()} ({flags})"
