"""Run a model over samples, whole or with views spoiled."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from viewfuse.progress import Progress
from viewfuse.training.feed import Feed, in_chunks, load_ahead
from viewfuse.training.model import Model
from viewfuse.training.runtime import Runtime
from viewfuse.views.column import Rows


class Damage(NamedTuple):
    kind: str
    views: tuple[str, ...]
    amount: float | None = None


class Answers(NamedTuple):
    logits: Tensor
    features: Tensor
    view_logits: Tensor
    """(samples, views, classes), with no views unless they were asked for."""
    shares: Tensor
    """(samples, views), likewise."""


def _explain(model: Model, inputs: list[Tensor], logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each view's answer alone, and its share of the support for the joint answer: how far the
    answer's log-odds fall without the view.
    """
    if len(inputs) == 1:
        return logits[:, None], logits.new_ones(len(logits), 1)
    answer = logits.argmax(1, keepdim=True)

    def keeping(flags: list[bool]) -> Tensor:
        return model.classify([x * flag for x, flag in zip(inputs, flags, strict=True)]).logits

    def odds(scores: Tensor) -> Tensor:
        return scores.gather(1, answer)[:, 0] - scores.scatter(1, answer, -torch.inf).logsumexp(1)

    places = range(len(inputs))
    alone = torch.stack([keeping([p == place for p in places]) for place in places], 1)
    falls = [odds(logits) - odds(keeping([p != place for p in places])) for place in places]
    present = torch.stack([x.flatten(1).any(1) for x in inputs], 1)
    support = (torch.stack(falls, 1).clamp_min(0) + 1e-6) * present
    return alone, support / support.sum(1, keepdim=True).clamp_min(1e-12)


def answer_chunks(
    model: Model,
    feeds: Sequence[Feed],
    chunks: list[Rows],
    runtime: Runtime,
    damage: Damage | None = None,
    explain: bool = False,
) -> Iterator[tuple[Rows, Answers]]:
    """The answers, one chunk at a time, so that memory does not grow with the data."""
    hurt = [damage is not None and feed.view.name in damage.views for feed in feeds]
    missing = damage is not None and damage.kind == "missing"
    feeds = [f.uncached() if own and not missing else f for f, own in zip(feeds, hurt, strict=True)]
    for rows, batches in load_ahead(feeds, chunks):
        with torch.no_grad():
            inputs = []
            for feed, batch, own in zip(feeds, batches, hurt, strict=True):
                if damage is None or not own or missing:
                    inputs.append(feed.prepare(batch).zero_() if own else feed.prepare(batch))
                    continue
                with runtime.seeded(damage, feed.view.name, int(rows[0])):
                    spoil = partial(feed.view.damage, kind=damage.kind, amount=damage.amount)
                    inputs.append(feed.prepare(batch, damage=spoil))
            inputs = [x.to(model.temperature.dtype) for x in inputs]
            with runtime.autocast():
                logits, features, *_ = model.classify(inputs)
                extra = (
                    _explain(model, inputs, logits)
                    if explain
                    else (logits[:, None][:, :0], logits[:, :0])
                )
            dtype = model.temperature.dtype
            answers = Answers(*(part.to("cpu", dtype) for part in (logits, features, *extra)))
        yield rows, answers


def infer(
    model: Model,
    feeds: Sequence[Feed],
    rows: Rows,
    runtime: Runtime,
    damage: Damage | None = None,
    explain: bool = False,
    progress: Progress | None = None,
) -> Answers:
    """Every row's answer, exactly once. Processes take whole chunks in turn, so that their number
    does not change the result.
    """
    chunks = in_chunks(rows, model.views, runtime.device)
    own, mine = [], chunks[runtime.rank :: runtime.world]
    with (progress or Progress()).task("Classifying", sum(map(len, mine))) as advance:
        for chunk, answers in answer_chunks(model, feeds, mine, runtime, damage, explain):
            own.append(answers)
            advance(len(chunk))
    everyone = runtime.gather(own)
    ordered = [everyone[i % runtime.world][i // runtime.world] for i in range(len(chunks))]
    return ordered[0] if len(ordered) == 1 else Answers(*map(torch.cat, zip(*ordered, strict=True)))
