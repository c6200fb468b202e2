"""Find a model's logits, for `attach` when no layer is named."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from viewfuse.regularizers.base import widen
from viewfuse.regularizers.recorder import Pass, Recorder, is_recomputing
from viewfuse.regularizers.split import LAYER_TYPES
from viewfuse.regularizers.taps import FeatureTap

MASKED_BELOW = -1000.0  # a class is ruled out with -inf, -1e9 or -1e4


def _returned_matrices(output: object) -> list[Tensor]:
    """The trainable (rows, width) tensors in a model's output, or the one it names `logits`."""
    if isinstance(output, Mapping):
        values = [output["logits"]] if "logits" in output else list(output.values())
    elif isinstance(output, Tensor):
        values = [output]
    elif hasattr(output, "logits"):
        values = [output.logits]
    else:
        values = list(output) if isinstance(output, tuple | list) else []
    return [v for v in values if isinstance(v, Tensor) and v.ndim == 2 and v.requires_grad]


def _undo_softmax(scores: Tensor) -> Tensor:
    """Probabilities lie too close together for Min-Max to move, so take their logarithm."""
    sums_to_one = ((scores.sum(1) - 1).abs() < 0.01).all()  # loose enough for bfloat16
    logarithms = scores.clamp_min(1e-12).log()
    centred = logarithms - logarithms.mean(1, keepdim=True)
    return torch.where(sums_to_one & (scores >= 0).all(), centred, scores)


def _fill_masked(logits: Tensor) -> Tensor:
    """Give masked entries their class's mean, since they would drown every distance."""
    known = logits > MASKED_BELOW
    means = torch.where(known, logits, 0).sum(0) / known.sum(0).clamp_min(1)
    return torch.where(known, logits, means)


class LogitsTap:
    """Prefers what the model returns, which covers summed heads, pooled maps and a temperature.

    The output of the layer that the model defines last stands in where no matrix with a row per
    label is returned, and where that layer runs outside the model's own forward.
    """

    def __init__(self, model: nn.Module, model_pass: Pass) -> None:
        names = [name for name, layer in model.named_modules() if isinstance(layer, LAYER_TYPES)]
        if not names:
            raise ValueError("the model has no linear or convolutional layer; name a module")
        self._layer_place = f"the output of {names[-1]!r}"
        self.place = f"the logits: what the model returns, or else {self._layer_place}"
        self._returned, self._layer_calls = Recorder(model_pass), Recorder(model_pass)
        layer = model.get_submodule(names[-1])
        self._hooks = (
            FeatureTap(layer, "output", self._layer_calls),
            layer.register_forward_hook(self._after_layer),
            model.register_forward_hook(self._after_model),
        )

    def _after_layer(self, *_: object) -> None:
        if torch.is_grad_enabled() and not is_recomputing():
            self._returned.clear()

    def _after_model(self, _: nn.Module, args: object, output: object) -> None:
        if torch.is_grad_enabled():
            self._returned.keep(_returned_matrices(output), None)

    def clear(self) -> None:
        self._returned.clear()
        self._layer_calls.clear()

    def read(self, rows: int | None) -> list[Tensor]:
        """The latest pass's logits, for a batch of `rows` labels. `place` then names them."""
        layer_calls = self._layer_calls.read()
        returned = [matrix for matrix in self._returned.read() if len(matrix) == rows]
        if not returned:
            if layer_calls:
                self.place = f"the logits: {self._layer_place}"
            return layer_calls
        self.place = "the logits: what the model returns"
        # Features and reconstructions that come with the logits are wider than they are.
        widths = [matrix.shape[1] for matrix in returned]
        scores = widen(returned[widths.index(min(widths))])
        if len(layer_calls) == 1 and layer_calls[0].shape == scores.shape:
            are_probabilities = ((scores >= 0) & (scores <= 1)).all()  # from a sigmoid, too
            scores = torch.where(are_probabilities, layer_calls[0], scores)
        else:
            scores = _undo_softmax(scores)
        return [_fill_masked(scores)]

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()
