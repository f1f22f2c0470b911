"""One step of training: the loss, its gradients and the update."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from merit_staging.core.errors import MeritError
from merit_training.engine.hardware import Hardware

Gradients = Callable[[Sequence[Tensor], float | Tensor], Tensor]
_WARM_UP_PASSES = 2  # cuDNN chooses its kernels, and cuFFT its plans, before a recording


class Stepper:
    def __init__(
        self,
        learner: torch.nn.Module,
        optimiser: torch.optim.Optimizer,
        hardware: Hardware,
        clip: float | None,
        cuda_graph: bool,
    ) -> None:
        self._optimiser, self._hardware, self._clip = optimiser, hardware, clip
        self._learner = DistributedDataParallel(learner) if hardware.processes > 1 else learner
        self._scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == torch.float16)
        self._replays = cuda_graph and hardware.is_gpu and hardware.processes == 1
        self._recording: Recording | None = None

    def __call__(self, batch: Sequence[Tensor], done: float, learning_rate: float) -> Tensor:
        """Returns the loss before the update."""
        if self._replays:
            self._recording = self._recording or Recording(self._gradients, batch, done)
            loss = self._recording.replay(batch, done)
        else:
            loss = self._gradients(batch, done)
        groups = self._optimiser.param_groups
        for group in groups:
            group["lr"] = learning_rate
        if self._clip:
            self._scaler.unscale_(self._optimiser)
            torch.nn.utils.clip_grad_norm_([weight for group in groups for weight in group["params"]], self._clip)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return loss

    def _gradients(self, batch: Sequence[Tensor], done: float | Tensor) -> Tensor:
        self._optimiser.zero_grad()
        with self._hardware.autocast():
            loss = self._learner(batch, done)
        self._scaler.scale(loss).backward()
        return loss.detach()


class Recording:
    """The forward and backward pass as one CUDA graph, which writes the gradients to the same tensors each time.

    A pass is thousands of small kernels, and Python takes longer to launch them than a GPU takes to run them.
    """

    def __init__(self, gradients: Gradients, batch: Sequence[Tensor], done: float) -> None:
        self._batch = [tensor.clone() for tensor in batch]
        self._done = torch.tensor(done, dtype=torch.float64, device=batch[0].device)
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_PASSES):
                gradients(self._batch, self._done)
        try:
            with torch.cuda.graph(self._graph, stream=stream):
                self._loss = gradients(self._batch, self._done)
        except RuntimeError as error:
            raise MeritError(
                "cuda_graph_failed",
                f"The training step could not be recorded as a CUDA graph ({str(error).splitlines()[0]}).",
                "Leave out the setting cuda_graph, and repeat the command.",
            ) from error

    def replay(self, batch: Sequence[Tensor], done: float) -> Tensor:
        for kept, tensor in zip(self._batch, batch, strict=True):
            kept.copy_(tensor)
        self._done.fill_(done)
        self._graph.replay()
        return self._loss
