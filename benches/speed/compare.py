"""Times docstruct against its fastest peers, and checks that they agree: `make bench`.

All sides get the same weights, inputs and number of threads (OMP_NUM_THREADS, or else every core),
and run in turn, each in a process of its own.
"""

import argparse
import functools
import json
import shutil
import statistics
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

# Nothing here imports torch: on Linux, a child's peak memory starts from its parent's.
import documents
import process
from cases import (
    BEAMS,
    CASES,
    CHECKPOINTS,
    CPU_CASES,
    GPU_CASES,
    NEW_TOKENS,
    READ_TOKENS,
    Case,
    Json,
    operations,
)

ROOT = Path(__file__).resolve().parents[2]
# Each peer's name, script and package.
PEERS = {
    "transformers": ("transformers", "reference.py", "transformers"),
    "compiled": ("torch.compile", "reference.py", "torch"),
    "flex": ("FlexAttention", "reference.py", "torch"),
    "onnxruntime": ("ONNX Runtime", "ort.py", "onnxruntime"),
    "ctranslate2": ("CTranslate2", "ct2.py", "ctranslate2"),
    "llama.cpp": ("llama.cpp", "llama_cpp.py", "gguf"),
}
# docstruct gives glibc these settings, so every peer gets them too.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
COLUMNS = ["Work", "docstruct", "Rate", "Peers, the fastest first", "Speed-up", "Target"]
COLUMNS += ["Difference"]
# Relative to the norm of the states or scores, or to the loss and the gradients' norm.
TOLERANCES = {"fp32": 1e-3, "bf16": 5e-2, "int8": 0.2}


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.on_gpu = args, args.device != "cpu"
        self.folder: Path = args.out
        self.folder.mkdir(parents=True, exist_ok=True)
        self.packages = {"torch"}
        self.failures: list[str] = []
        self.rate = functools.cache(self.measure_rate)

    def run(self, command: list[object], job: Json, variables: Json) -> Json:
        return process.run(command, job, self.folder / "job.json", self.on_gpu, variables)

    def run_peer(self, side: str, command: str, job: Json) -> Json:
        script = Path(__file__).with_name(PEERS[side][1])
        job = {"device": self.args.device, "side": side, **job}
        return self.run([sys.executable, script, command], job, KEEP_FREED_MEMORY)

    def measure_rate(self, precision: str) -> float:
        return float(self.run_peer("transformers", "rate", {"precision": precision})["rate"])

    def built(self, side: str, name: str, job: Json) -> str:
        """The folder that `side` builds its model in, the first time."""
        folder = self.folder / name
        if not (folder / "built").exists():
            self.run_peer(side, "build", {**job, "folder": str(folder)})
            (folder / "built").touch()
        return str(folder)

    def checkpoint(self, family: str) -> str:
        if family in CHECKPOINTS:
            return CHECKPOINTS[family]
        name, job = family + "-offline" * self.args.offline, {"offline": self.args.offline}
        return self.built("transformers", name, {**job, "family": family})

    def our_job(self, case: Case) -> Json:
        sets = [
            f"encoder.checkpoint={json.dumps(self.checkpoint(case.family))}",
            f"runtime.precision={case.precision}",
            f"runtime.activation_checkpointing={json.dumps(case.checkpointing)}",
            *case.sets,
        ]
        task = "qasper"
        if case.tokens:
            write = documents.prompt if case.work == "read" else documents.long_paper
            examples = write(case.tokens, self.folder)
            sets.append(f"encoder.max_tokens={case.tokens}")
        elif case.work == "rank":
            examples = documents.qasper(self.args.qasper, self.folder)
        else:
            task = "conditionalqa"
            examples = documents.conditionalqa(self.args.conditionalqa, self.folder)
        if case.work == "encode":
            sets.append("tasks.qasper.heads.answer=false")
        # `max_tokens` counts the decoder's first token.
        beams = {"beams": BEAMS, "max_tokens": NEW_TOKENS + 1}
        settings = {
            "generate": {"states": case.tokens, "search": beams},
            "read": {"beams": 1, "max_tokens": READ_TOKENS.get(case.family, 0) + 1},
        }
        return {
            "recipe": case.recipe or f"{case.family}-vanilla",
            "sets": sets,
            "task": task,
            "device": self.args.device,
            "work": {case.work: settings[case.work]} if case.work in settings else case.work,
            "examples": examples,
        }

    def measure(self, name: str, case: Case) -> tuple[Json, dict[str, Json]]:
        """Our result, and that of each peer that runs."""
        peers = {}
        print(f"{name}: docstruct", file=sys.stderr)
        job = {"repeats": self.args.repeats, "tensors": str(self.folder / "tensors.safetensors")}
        ours = self.run([self.args.docstruct, "measure"], job | self.our_job(case), {})
        job |= {"case": name, "ours": ours, "checkpoint": self.checkpoint(case.family)}
        job |= {"precision": case.precision, "has_bf16": has_bf16(self.args.device)}
        for side in case.peers if self.args.peers is None else self.args.peers:
            print(f"{name}: {side}", file=sys.stderr)
            if side == "llama.cpp" and not shutil.which("llama-server"):
                print("`llama-server` is not on the PATH, so it is left out.", file=sys.stderr)
                continue
            try:
                if side in ["onnxruntime", "ctranslate2", "llama.cpp"]:
                    job["folder"] = self.built(side, side, job)
                peers[side] = self.run_peer(side, "measure", job)
            except process.SideFailed as error:
                self.failures.append(f"`{name}` was not compared with {side}: {error}")
                continue
            self.packages.add(PEERS[side][2])
            # Written so that NaN fails too.
            if not peers[side]["difference"] <= TOLERANCES[case.precision]:
                self.failures.append(f"the outputs of `{name}` differ from those of {side}")
        return ours, peers

    def row(self, name: str) -> str:
        case = on_device(CASES[name], self.args.device)
        ours, peers = self.measure(name, case)
        share = operations(case, ours["inputs"]) / seconds(ours) / self.rate(case.precision)
        ranked = sorted(peers, key=lambda side: seconds(peers[side]))
        speed_up = ""
        if ranked:
            ratio = seconds(peers[ranked[0]]) / seconds(ours)
            speed_up = (
                f"**{ratio:.2f}×, missed**" if ratio < (case.target or 0) else f"{ratio:.2f}×"
            )
        cells = [
            f"{case.title}, {case.precision}",
            cost(ours),
            f"{share:.0%}",
            "; ".join(f"{PEERS[side][0]} {cost(peers[side])}" for side in ranked),
            speed_up,
            f"{case.target}×" if case.target else "",
            "; ".join(f"{peers[side]['difference']:.0e}" for side in ranked),
        ]
        print(*cells, sep=" | ", file=sys.stderr)
        return f"| {' | '.join(cells)} |"


def has_bf16(device: str) -> bool:
    return device != "cpu" or process.has_flag("avx512_bf16")


def on_device(case: Case, device: str) -> Case:
    if case.precision != "auto":
        return case
    return replace(case, precision="bf16" if has_bf16(device) else "fp32")


def seconds(result: Json) -> float:
    return float(statistics.median(result["seconds"]))


def cost(result: Json) -> str:
    return f"{seconds(result):.3g} s, {result['gigabytes']:.1f} GB"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--qasper", type=Path, default=documents.SAMPLE, help="its folder, for the row `rank`")
    add("--conditionalqa", type=Path, help="its folder, for the rows `fid` and `sdhg`")
    add("--rows", nargs="+", choices=CASES, help="by default those that suit the device")
    add("--peers", nargs="*", choices=PEERS, help="by default each row's fastest")
    add("--repeats", type=int, default=3, help="timed runs, of which the median counts")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--offline", action="store_true", help="use the tests' tiny tokenizers, not the hub's")
    add("--docstruct", type=Path, default=ROOT / "target" / "debug" / "docstruct")
    add("--out", type=Path, default=ROOT / "target" / "bench", help="for the peers' weights")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be positive")
    if args.rows is None:
        cases = CPU_CASES if args.device == "cpu" else GPU_CASES
        args.rows = [it for it in cases if not (args.offline and cases[it].family in CHECKPOINTS)]
        args.rows += ["fid", "sdhg"] if args.conditionalqa else []
        if not has_bf16(args.device):
            print("This processor has no bf16, so those rows are left out.", file=sys.stderr)
            args.rows = [name for name in args.rows if CASES[name].precision != "bf16"]
    if not args.conditionalqa and {"fid", "sdhg"} & set(args.rows):
        parser.error("`fid` and `sdhg` need --conditionalqa")
    return args


def main() -> None:
    args, threads = arguments(), process.pin_threads()
    bench = Bench(args)
    try:
        rows = [bench.row(name) for name in args.rows]
    except process.SideFailed as error:
        sys.exit(f"error: {error}")
    print(f"| {' | '.join(COLUMNS)} |", "|---|" + "---:|" * (len(COLUMNS) - 1), *rows, sep="\n")
    hardware = process.gpu("name") if bench.on_gpu else process.processor()
    precisions = sorted({on_device(CASES[name], args.device).precision for name in args.rows})
    rates = ", ".join(f"{bench.rate(it) / 1e9:,.0f} GFLOP/s in {it}" for it in precisions)
    versions = ", ".join(f"{package} {version(package)}" for package in sorted(bench.packages))
    print(f"\n{hardware}, {threads} threads, {rates}; {versions}.")
    if "rank" in args.rows and args.qasper == documents.SAMPLE:
        print("Without --qasper, `rank` reads the bundled sample, whose papers are short.")
    if bench.failures:
        sys.exit("\n".join(f"error: {failure}" for failure in bench.failures))


if __name__ == "__main__":
    main()
