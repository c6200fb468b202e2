"""The ways of reading a module. Each is a plain object, so that a model still pickles."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from viewfuse.regularizers.recorder import Recorder
from viewfuse.regularizers.split import LAYER_TYPES, Layer, Split


def run_split(layer: Layer, x: Tensor, split: Split, recorder: Recorder) -> Tensor:
    """The layer's ordinary output, recording its contributions on the way."""
    batched = x.ndim == layer.weight.ndim
    linear = isinstance(layer, nn.Linear)
    batch = x if batched else x.reshape(-1, x.shape[-1]) if linear else x.unsqueeze(0)
    output, partitions = split.run(layer, batch)
    recorder.keep(partitions, output)
    if batched:
        return output
    return output.view(*x.shape[:-1], output.shape[1]) if linear else output.squeeze(0)


def splittable(module: nn.Module, parent: nn.Module | None) -> Layer:
    """The module, if running it in parts is the same as calling it."""
    if not isinstance(module, LAYER_TYPES):
        raise ValueError(
            f"it is a {type(module).__name__}; only Linear, Conv1d, Conv2d and Conv3d can be split"
        )
    if isinstance(parent, nn.MultiheadAttention):
        raise ValueError("MultiheadAttention uses its weights without ever calling it")
    if isinstance(vars(module).get("forward"), SplitTap):
        raise ValueError(
            "it is already split; regularizers share a layer in one list, with the same views"
        )
    stock = next(kind for kind in LAYER_TYPES if isinstance(module, kind))
    for method in ("forward", "_conv_forward"):
        if method in vars(module) or getattr(type(module), method, 0) != getattr(stock, method, 0):
            raise ValueError(
                f"{type(module).__name__} has its own {method}, which splitting would bypass; "
                f"choose a plain {stock.__name__}"
            )
    return module


class SplitTap:
    """Stands in for a stock layer's forward."""

    def __init__(self, layer: Layer, split: Split, recorder: Recorder) -> None:
        self.layer, self.split, self.recorder = layer, split, recorder
        self.active = True
        vars(layer)["forward"] = self

    def __call__(self, input: Tensor) -> Tensor:
        if self.active and torch.is_grad_enabled():
            return run_split(self.layer, input, self.split, self.recorder)
        return type(self.layer).forward(self.layer, input)  # type: ignore[arg-type]

    def remove(self) -> None:
        self.active = False  # in case something has since wrapped the forward
        if vars(self.layer).get("forward") is self:
            del vars(self.layer)["forward"]


class FeatureTap:
    """Copies a module's first input or output, since a later in-place step may overwrite it."""

    def __init__(self, module: nn.Module, on: str, recorder: Recorder) -> None:
        self.on, self.recorder = on, recorder
        self._input: Tensor | None = None
        self._handles: list[RemovableHandle] = [module.register_forward_hook(self._after)]
        if on == "input":
            self._handles.append(module.register_forward_pre_hook(self._before, with_kwargs=True))

    def _copy(self, value: object) -> Tensor:
        first = value[0] if isinstance(value, tuple | list) and value else value
        if not isinstance(first, Tensor):
            raise TypeError(
                f"a regularized module's {self.on} is a {type(first).__name__}, not a tensor; "
                "attach to a module inside it"
            )
        return first.clone()

    def _before(self, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if torch.is_grad_enabled():
            self._input = self._copy(args or list(kwargs.values()))

    def _after(self, _: nn.Module, args: object, output: Any) -> Any:
        if not torch.is_grad_enabled():
            return output
        features = self._copy(output) if self._input is None else self._input
        self._input = None
        if self.recorder.is_loose and isinstance(output, Tensor):
            output = output.clone()  # a node that the recorded features do not keep alive
        self.recorder.keep([features], output if isinstance(output, Tensor) else None)
        return output

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_input": None}  # checkpointing may stop a rerun between the hooks

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()
