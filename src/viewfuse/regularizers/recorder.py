"""Hold what a layer saw during the latest pass with gradients, and nothing more."""

import weakref
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


def is_recomputing() -> bool:
    """True while activation checkpointing reruns a forward pass inside the backward one."""
    return not torch.compiler.is_compiling() and torch._C._current_graph_task_id() != -1


class Pass:
    """Whether the model's own forward is running, shared by all of its recorders."""

    def __init__(self) -> None:
        self.running = False


@dataclass(eq=False)
class _LooseCall:
    tensors: list[Tensor]
    spent: bool = False

    def spend(self, _: object) -> None:
        self.spent = True


class Recorder:
    """A call of the model starts a pass. Where the layer is reached some other way, a pass ends
    when the penalty is read or a backward pass goes through, and an earlier call counts only
    while its output is still in use, so memory stays flat if neither ever happens.
    """

    def __init__(self, model_pass: Pass) -> None:
        self.model_pass = model_pass
        self.clear()

    def clear(self) -> None:
        self._held: list[Tensor] = []
        self._loose: list[weakref.ref[_LooseCall]] = []
        self._newest: _LooseCall | None = None
        self._was_read = False

    @property
    def is_loose(self) -> bool:
        return not (self.model_pass.running or torch.compiler.is_compiling())

    def keep(self, tensors: list[Tensor], output: Tensor | None) -> None:
        """Record one call. A loose call lives as long as the graph node that made `output`."""
        if is_recomputing():
            return
        if self._was_read:
            self.clear()
        if not self.is_loose:
            self._held = [*self._held, *tensors]
            return
        self._newest = _LooseCall(tensors)
        if output is not None and output.grad_fn is not None:
            output.grad_fn.register_prehook(self._newest.spend)
        calls = [call for call in self._alive() if not call.spent]
        self._loose = [weakref.ref(call) for call in [*calls, self._newest]]

    def _alive(self) -> list[_LooseCall]:
        return [call for call in [ref() for ref in self._loose] if call is not None]

    def read(self) -> list[Tensor]:
        self._was_read = True
        return self._held + [tensor for call in self._alive() for tensor in call.tensors]

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy starts empty: tensors with a graph can be neither copied nor pickled.
        return Recorder, (self.model_pass,)
