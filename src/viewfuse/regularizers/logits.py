"""Find a model's logits, for `attach` when no layer is named."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from viewfuse.regularizers.recorder import Recorder, is_recomputing
from viewfuse.regularizers.split import LAYER_TYPES
from viewfuse.regularizers.taps import FeatureTap


def last_layer_name(model: nn.Module) -> str:
    """The linear or convolutional layer that the model defines last."""
    names = [name for name, layer in model.named_modules() if isinstance(layer, LAYER_TYPES)]
    if not names:
        raise ValueError("the model has no linear or convolutional layer; name a module")
    return names[-1]


def _returned_scores(output: object) -> Tensor | None:
    """The trainable tensor that a model returns, alone or under the name `logits`."""
    if isinstance(output, Mapping):
        output = output.get("logits")
    elif not isinstance(output, Tensor):
        output = getattr(output, "logits", None)
    if isinstance(output, Tensor) and output.ndim > 0 and output.requires_grad:
        return output
    return None


class LogitsTap:
    """Records what the model returns, which covers summed heads, pooled maps and a temperature.

    The last layer's output stands in where the model returns probabilities, a loss or a plain
    tuple, and where the model's own forward is bypassed.
    """

    def __init__(self, model: nn.Module, recorder: Recorder) -> None:
        self.recorder = recorder
        last_layer = model.get_submodule(last_layer_name(model))
        self._last_layer_tap = FeatureTap(last_layer, "output", recorder)
        self._handle = model.register_forward_hook(self._after)

    def _after(self, _: nn.Module, args: object, output: object) -> None:
        scores = _returned_scores(output)
        if scores is None or not torch.is_grad_enabled() or is_recomputing():
            return
        last_layer_calls = self.recorder.read()
        if len(last_layer_calls) == 1 and last_layer_calls[0].numel() == scores.numel():
            are_probabilities = ((scores >= 0) & (scores <= 1)).all()
            scores = torch.where(are_probabilities, last_layer_calls[0].reshape_as(scores), scores)
        else:
            scores = scores.clone()  # the caller may go on to change it in place
        self.recorder.clear()
        self.recorder.keep([scores], None)

    def remove(self) -> None:
        self._last_layer_tap.remove()
        self._handle.remove()
