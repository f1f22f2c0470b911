"""The device, the precision, and this process's place among those that `torchrun` started."""

import ctypes
import os
import platform
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from merit_staging.core.errors import MeritError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_WAIT = timedelta(hours=12)  # the others wait while the leader reads a whole cohort


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype = torch.float32
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        """Only the leading process writes files and reports."""
        return self.rank == 0

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32)

    def share(self, value: Any) -> Any:
        """The leader's value, in every process. It makes the others wait for the leader."""
        box = [value]
        if self.processes > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def mean(self, value: torch.Tensor) -> float:
        if self.processes > 1:
            dist.all_reduce(value)
        return float(value) / self.processes


def choose_hardware(device: str = "auto", mixed_precision: bool = True) -> Hardware:
    """`device` is "auto", "cpu" or "cuda"."""
    if device == "cuda" and not torch.cuda.is_available():
        raise MeritError("no_gpu", "PyTorch finds no CUDA device.", "Run `merit doctor`, or use --device cpu.")
    _reuse_freed_memory()
    cuda = device != "cpu" and torch.cuda.is_available()
    if cuda:
        chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(chosen)
        torch.backends.cudnn.benchmark = True
        low = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    else:
        chosen = torch.device("cpu")
        low = torch.bfloat16 if _cpu_has_bf16() else torch.float32
    precision = low if mixed_precision else torch.float32
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return Hardware(chosen, precision)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if cuda and dist.is_nccl_available() else "gloo", timeout=_WAIT)
    return Hardware(chosen, precision, dist.get_rank(), dist.get_world_size())


def _cpu_has_bf16() -> bool:
    """An older torch has no public way to tell, and trains in fp32."""
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and faulting it in again takes a fifth of every step."""
    if platform.libc_ver()[0] == "glibc":
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, 2**30)
