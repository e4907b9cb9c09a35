"""One rank of a run under torchrun: its collectives, and its watch over the other ranks."""

import os
import signal
import sys
import threading
import time
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from . import _native

TIMEOUT_VARIABLE = "DOCSTRUCT_RANK_TIMEOUT"
DEFAULT_TIMEOUT = 60
# A rank may rightly wait for hours, as when another job holds the lock on a shared stage. So it is
# the heartbeat that finds a lost rank, and not the time limit of a collective.
PATIENCE = timedelta(days=20)


def fail(cause: str, code: int = 1) -> NoReturn:
    """Exits from any thread, even while the main one waits in a collective."""
    print(f"error: {cause}", file=sys.stderr, flush=True)
    os._exit(code)


class Group:
    """Gloo carries messages and the gradients of CPUs, and NCCL those of GPUs."""

    def __init__(self, timeout: float) -> None:
        self.local_rank = int(os.environ.get("LOCAL_RANK", "0"))
        store, self.rank, self.size = next(dist.rendezvous("env://"))
        # torchrun's store outlives a restart of the ranks.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self._store = dist.PrefixStore(f"docstruct-{attempt}", store)
        dist.init_process_group("gloo", store=self._store, rank=self.rank, world_size=self.size)
        self._gloo = dist.new_group(backend="gloo", timeout=PATIENCE)
        self._nccl: Any = None
        self._heard_at, self._timeout = time.monotonic(), timeout
        for job in [self._beat, self._watch]:
            threading.Thread(target=job, daemon=True).start()

    def _beat(self) -> None:
        """Counts up this rank's key, and notes when the next rank's has moved."""
        store, last = self._store.clone(), None
        try:
            while True:
                store.add(f"beat-{self.rank}", 1)
                count = store.add(f"beat-{(self.rank + 1) % self.size}", 0)
                if count != last:
                    self._heard_at, last = time.monotonic(), count
                time.sleep(self._timeout / 20)
        except dist.DistError as error:
            # `_watch` ends the process, after rank 0 has had time to save.
            print(f"rank {self.rank} has lost torchrun's store: {error}", file=sys.stderr)

    def _watch(self) -> None:
        """A thread of its own, since a call to a lost store may never return."""
        while time.monotonic() - self._heard_at < self._timeout:
            time.sleep(self._timeout / 20)
        fail(
            f"a rank was lost: rank {(self.rank + 1) % self.size} has been silent for "
            f"{self._timeout:g} s. The same command continues from the last saved state"
        )

    def all_gather(self, message: bytes) -> list[bytes]:
        lengths = torch.empty(self.size, dtype=torch.int64)
        dist.all_gather(list(lengths.split(1)), torch.tensor([len(message)]), self._gloo)
        width = int(lengths.max())
        own = torch.frombuffer(bytearray(message.ljust(width)), dtype=torch.uint8)
        received = bytearray(width * self.size)
        rows = torch.frombuffer(received, dtype=torch.uint8).split(width)
        dist.all_gather(list(rows), own, self._gloo)
        return [bytes(received[width * i : width * i + n]) for i, n in enumerate(lengths.tolist())]

    def all_reduce(self, tensor: torch.Tensor) -> None:
        if tensor.is_cuda and self._nccl is None:
            torch.cuda.set_device(tensor.device)
            self._nccl = dist.new_group(backend="nccl")
        dist.all_reduce(tensor, group=self._nccl if tensor.is_cuda else self._gloo)


def main(arguments: list[str]) -> NoReturn:
    """Runs the command line as this process's rank."""
    # The command handles Ctrl-C, which must not also raise an exception within a collective.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    timeout = os.environ.get(TIMEOUT_VARIABLE) or str(DEFAULT_TIMEOUT)
    if not timeout.isdecimal() or int(timeout) == 0:
        fail(f"{TIMEOUT_VARIABLE} is `{timeout}`, and not a number of seconds", 2)
    code = _native.main(["docstruct", *arguments], Group(int(timeout)))
    # Shutting the groups down would wait for ranks that may be gone.
    os._exit(code)
