"""Put regularizers on an existing model without changing its parameters or outputs."""

import difflib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from viewfuse.regularizers.base import Regularizer, ViewRegularizer
from viewfuse.regularizers.gather import gather_rows
from viewfuse.regularizers.logits import LogitsTap
from viewfuse.regularizers.minmax import MinMax
from viewfuse.regularizers.recorder import Pass, Recorder, is_recomputing
from viewfuse.regularizers.split import Split
from viewfuse.regularizers.taps import FeatureTap, SplitTap, splittable

Targets = Mapping[str, Regularizer | Sequence[Regularizer]]
TINY_BATCH = 8
NEVER_RAN = (
    "no penalty for {name}: it has not run with gradients. Likely causes: the forward pass ran "
    "under no_grad, skipped this layer or used only its weights; the model was compiled and "
    "called before attach; the layer is inside checkpoint(use_reentrant=True), which should be "
    "use_reentrant=False; or a copy of the model ran."
)


def attach(
    model: nn.Module,
    targets: Targets | None = None,
    *,
    strength: float = 1.0,
    global_batch: bool = False,
    advise: bool = True,
) -> Attachment:
    """Regularize `model`. Add the result's `penalty(labels)` to the loss.

    Parameters
    ----------
    model : torch.nn.Module
        Its parameters, checkpoint keys and outputs stay as they are.
    targets : mapping, optional
        Names from `model.named_modules()`, each with a regularizer or a list of them. Without
        it, Min-Max goes on the model's logits. CorrReg needs a fusion layer, so name one for it.
    strength : float, default 1
        Without `targets`, the strength of that Min-Max.
    global_batch : bool, default False
        Under DistributedDataParallel, take statistics over all processes' samples.
    advise : bool, default True
        Warn, once, of a tiny batch or a term that trains nothing.

    Returns
    -------
    Attachment
        Print it to see what was put where.

    Examples
    --------
    >>> import viewfuse as vf
    >>> model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 5))
    >>> x, y = torch.randn(32, 20), torch.randint(5, (32,))
    >>> regs = vf.attach(model)
    >>> loss = nn.functional.cross_entropy(model(x), y) + regs.penalty(y)
    >>> list(regs.values)
    ['logits/MinMax']
    """
    if targets is None:
        return Attachment(model, MinMax(strength=strength), global_batch, advise)
    if strength != 1:
        raise ValueError("with named layers, give each regularizer its own strength")
    return Attachment(model, targets, global_batch, advise)


def _find(model: nn.Module, name: str) -> nn.Module:
    modules = dict(model.named_modules(remove_duplicate=False))
    if name not in modules:
        names = [known for known in modules if known]
        nearest = [known for known in names if known.endswith(f".{name}")][:5]
        nearest = nearest or difflib.get_close_matches(str(name), names, n=5, cutoff=0)
        raise ValueError(f"the model has no layer {name!r}; nearest: {', '.join(nearest)}")
    return modules[name]


class Attachment:
    """The regularizers on one model, as `attach` returns them. A `with` block removes them.

    Attributes
    ----------
    values : dict of str to Tensor
        After each `penalty`, every term, detached, under a key such as `"fc/CorrReg"`.
    stats : dict of str to Tensor
        Likewise, statistics such as `"fc/CorrReg/correlation"`.

    Examples
    --------
    >>> import viewfuse as vf
    >>> model = nn.Linear(4, 3)
    >>> with vf.attach(model) as regs:
    ...     logits = model(torch.randn(12, 4))
    ...     penalty = regs.penalty(torch.arange(12) % 3)
    >>> int(regs.stats["logits/MinMax/intrinsic_pairs"])
    36
    """

    def __init__(
        self, model: nn.Module, targets: Targets | MinMax, global_batch: bool, advise: bool
    ) -> None:
        self.global_batch = global_batch
        self.values: dict[str, Tensor] = {}
        self.stats: dict[str, Tensor] = {}
        self._pass = Pass()
        self._terms: dict[str, tuple[str, Regularizer, Recorder | LogitsTap]] = {}
        self._taps: list[SplitTap | FeatureTap | LogitsTap | RemovableHandle] = []
        self._advised, self._removed = not advise, False
        try:
            self._taps.append(model.register_forward_pre_hook(self._begin))
            if isinstance(targets, MinMax):
                self._add_on_logits(model, targets)
            else:
                for name, own in targets.items():
                    self._add(model, name, list(own) if isinstance(own, Sequence) else [own])
            self._taps.append(model.register_forward_hook(self._end, always_call=True))
        except Exception:
            self.remove()
            raise

    def _add_on_logits(self, model: nn.Module, regularizer: MinMax) -> None:
        tap = LogitsTap(model, self._pass)
        self._taps.append(tap)
        self._terms["logits/MinMax"] = ("", regularizer, tap)

    def _add(self, model: nn.Module, name: str, regularizers: list[Regularizer]) -> None:
        module = _find(model, name)
        recorders: dict[object, Recorder] = {}
        for regularizer in regularizers:
            if not isinstance(regularizer, Regularizer):
                raise TypeError(
                    f"{name!r} needs a regularizer such as CorrReg(); got {regularizer}"
                )
            source = (
                (regularizer.views, regularizer.partitions)
                if isinstance(regularizer, ViewRegularizer)
                else getattr(regularizer, "on", "output")
            )
            if source not in recorders:
                recorders[source] = Recorder(self._pass)
                try:
                    self._taps.append(_tap(model, name, module, source, recorders[source]))
                except ValueError as reason:
                    kind = type(regularizer).__name__
                    raise ValueError(f"cannot attach {kind} to {name!r}: {reason}") from None
            key = f"{name}/{type(regularizer).__name__}"
            while key in self._terms:
                key += "+"
            self._terms[key] = (name, regularizer, recorders[source])

    def _begin(self, *_: object) -> None:
        if torch.is_grad_enabled() and not is_recomputing():
            self._pass.running = True
            for _name, _regularizer, recorder in self._terms.values():
                recorder.clear()

    def _end(self, *_: object) -> None:
        if torch.is_grad_enabled():
            self._pass.running = False

    def penalty(self, labels: Tensor | None = None) -> Tensor:
        """The sum of the terms for the latest pass with gradients; zero when gradients are off."""
        if self._removed:
            raise RuntimeError("these regularizers were removed; call attach again")
        if not torch.is_grad_enabled() or not self._terms:
            return torch.zeros((), device=getattr(labels, "device", None))
        rows = None if labels is None else torch.as_tensor(labels).numel()
        if self.global_batch and labels is not None:
            labels = gather_rows(labels)
        values = [self._evaluate(key, labels, rows) for key in self._terms]
        self._advised = True
        return sum(values[1:], values[0])

    def _place(self, key: str) -> str:
        name, _, source = self._terms[key]
        return source.place if isinstance(source, LogitsTap) else f"layer {name!r}"

    def _evaluate(self, key: str, labels: Tensor | None, local_rows: int | None) -> Tensor:
        _, regularizer, source = self._terms[key]
        tensors = source.read(local_rows) if isinstance(source, LogitsTap) else source.read()
        if not tensors:
            raise RuntimeError(NEVER_RAN.format(name=self._place(key)))
        batch_axis = int(isinstance(regularizer, ViewRegularizer))
        if self.global_batch:
            tensors = [gather_rows(tensor, batch_axis) for tensor in tensors]
        terms = [regularizer.term(tensor, labels) for tensor in tensors]
        value = terms[0].value if len(terms) == 1 else torch.stack([t.value for t in terms]).mean()
        if not torch.compiler.is_compiling() and not self._advised:
            _advise(key, tensors[0].shape[batch_axis], value.requires_grad)
        self.values[key] = value.detach()
        for stat, figure in terms[-1].stats.items():
            self.stats[f"{key}/{stat}"] = figure.detach()
        return value

    def remove(self) -> None:
        """Leave the model as it was before `attach`."""
        for tap in self._taps:
            tap.remove()
        self._taps, self._terms, self._removed = [], {}, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __repr__(self) -> str:
        lines = [f"  {term[1]!r} on {self._place(key)}\n" for key, term in self._terms.items()]
        return f"Attachment(\n{''.join(lines)})"


def _tap(
    model: nn.Module, name: str, module: nn.Module, source: Any, recorder: Recorder
) -> SplitTap | FeatureTap:
    if isinstance(source, str):
        return FeatureTap(module, source, recorder)
    layer = splittable(module, model.get_submodule(name.rpartition(".")[0]) if name else None)
    return SplitTap(layer, Split(layer, *source), recorder)


def _advise(key: str, rows: int, has_gradient: bool) -> None:
    if rows < TINY_BATCH:
        warnings.warn(
            f"{key} sees only {rows} samples at a time. Its statistics are per forward pass, and "
            "gradient accumulation does not widen them.",
            stacklevel=5,
        )
    if not has_gradient:
        warnings.warn(f"{key} trains nothing: everything before it is frozen.", stacklevel=5)
