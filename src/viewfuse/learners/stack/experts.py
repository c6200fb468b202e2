"""Fit the experts that read vectors: kernel and linear ones in every block, and trees in one."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viewfuse.data import Rows
from viewfuse.learners.stack import linear, trees
from viewfuse.learners.stack.combine import calibrate
from viewfuse.learners.stack.kernel import fit_kernel
from viewfuse.learners.stack.task import Matrix, Task
from viewfuse.models.stack.embedding import Embedded, ViewEmbedding
from viewfuse.models.stack.panel import Embedder, as_vectors
from viewfuse.settings import StackSettings
from viewfuse.views import ViewLoader

KEPT_CELLS = 40_000_000  # a table of up to this many is embedded only once
SAMPLED_CELLS, MAX_SAMPLED_ROWS = 8_000_000, 4000
EVEN_SHARE = 0.3  # of the joint kernel's distance, whatever the views' skill alone
MIN_TREE_GAIN = 3.0  # in total log loss; chance alone gives about 0.5
TREE_PRICE, MAX_TREE_PRICE = 0.007, 0.06  # shares of that loss; each class costs a tree per round


@dataclass
class Block:
    """A block's input, and the rows that have it."""

    columns: Matrix
    points: Matrix
    task: Task
    bonus: Tensor
    covariances: Tensor
    models: dict[str, list[nn.Module]] = field(default_factory=dict)
    """By kind of expert: a model for each fold, and last the final one."""

    def fit(self, settings: StackSettings) -> None:
        if "kernel" in settings.kinds:
            self.models["kernel"] = [
                *fit_kernel(self.points, self.task.sample(settings.kernel_rows))
            ]
        if "linear" in settings.kinds:
            fitted = linear.fit_linear(self.columns, self.task, self.covariances, self.bonus)
            self.models["linear"] = [*fitted]

    def scores(self, part: Task, fold: int, *more: nn.Module) -> Tensor:
        """(rows, experts, classes) for some of a fold's rows, by its models and by any `more`."""
        models = [*(x[fold] for x in self.models.values()), *more]
        chunks = [torch.zeros(0, len(models), len(part.prior))]
        for columns, chunk in self.columns.chunks(part):
            samples = Embedded(columns, self.points.load(chunk.rows), columns[:, :0])
            chunks.append(torch.stack([model(samples) for model in models], 1))
        return torch.cat(chunks)

    def skill(self) -> float:
        """The squared correlation of its best expert's held-out scores with the targets."""
        folds = [self.task.fold(n) for n in range(self.task.fold_count) if self.models]
        skills = [x.skill(self.scores(x, n).transpose(0, 1)) for n, x in enumerate(folds)]
        squared = torch.stack(skills).clamp_min(0).square().sum(0).max() if skills else 0
        return float(squared) / max(float(self.task.weights[self.task.folds >= 0].sum()), 1)


def _view_block(embedder: Embedder, number: int, loader: ViewLoader, task: Task) -> Block:
    embedding: ViewEmbedding = embedder.embedded[number]
    all_widths = sum(view.width for view in embedder.embedded.values())

    def matrix(load: Callable[[Rows], Tensor], width: int = embedding.width) -> Matrix:
        made = Matrix(load, width)
        return made.kept(task) if len(task) * all_widths <= KEPT_CELLS else made

    values = matrix(lambda rows: as_vectors(loader.features(loader.load(rows))).cpu())
    power = values.row_powers(task)
    is_present = power > embedder.absent_below[number]
    if (loader.data.present[task.rows] & ~is_present.numpy()).mean() > 0.01 or not is_present.any():
        embedder.absent_below[number] = -1  # the mean is an ordinary value, as in -1, 0 and 1
        is_present[:] = True
    own, flags = task.take(is_present), torch.zeros(int(task.rows.max()) + 1, 1)
    flags[own.rows] = 1
    sample = values.read(own.sample(min(SAMPLED_CELLS // values.width + 64, MAX_SAMPLED_ROWS)))
    embedding.fit(lambda: (chunk for chunk, _ in values.chunks(own)), sample)
    columns = matrix(lambda r: embedding.columns(embedding.in_range(values.load(r)), flags[r]))
    points = matrix(lambda r: embedding(columns.load(r), flags[r]).points, embedding.point_width)
    bonus = linear.correlation_bonus(columns, own)
    return Block(columns, points, own, bonus, linear.class_covariances(columns, own))


def _joint_block(embedder: Embedder, blocks: dict[int, Block], task: Task) -> Block:
    """In the joint kernel's distance, a view counts by how well it does alone."""
    skills = torch.tensor([block.skill() for block in blocks.values()]) + 1e-6
    shares = (1 - EVEN_SHARE) * skills / skills.sum() + EVEN_SHARE / len(skills)
    embedder.joint_scales[list(blocks)] = shares.sqrt()
    parts = list(blocks.values())
    columns = Matrix(
        lambda rows: torch.cat([part.columns.load(rows) for part in parts], 1),
        sum(part.columns.width for part in parts),
    )
    points = Matrix(
        lambda rows: embedder.joint_points({n: x.points.load(rows) for n, x in blocks.items()}),
        embedder.hashing.width,
    )
    bonus, covariances = [x.bonus for x in parts], [x.covariances for x in parts]
    return Block(columns, points, task, torch.cat(bonus), torch.cat(covariances, 1))


def _trees_would_help(blocks: list[Block], relevance: Tensor) -> bool:
    """Whether a short probe, in the last block, lowers the log loss on the first fold enough."""
    *others, last = blocks
    if not last.models:
        return True
    fold = last.task.fold(0)
    probe = trees.probe_trees(last.columns, last.task, relevance)
    scores = torch.cat(
        [*(block.scores(fold, 0) for block in others), last.scores(fold, 0, probe)], 1
    )
    both = torch.stack([scores, F.pad(scores[:, :-1], (0, 0, 0, 1))], 1)
    loss, loss_without = calibrate(both, torch.ones(both.shape[:2]), fold)[-1].tolist()
    price = min(TREE_PRICE * (len(fold.prior) - 1), MAX_TREE_PRICE)
    return loss_without - loss > max(MIN_TREE_GAIN, price * loss_without)


def fit_blocks(
    embedder: Embedder,
    loaders: list[ViewLoader],
    task: Task,
    settings: StackSettings,
    advance: Callable[[int], None],
) -> dict[int, Block]:
    """Fit the `embedder` too. `advance` is called for each view, and twice more."""
    blocks = {}
    for number in embedder.embedded:
        blocks[number] = _view_block(embedder, number, loaders[number], task)
        blocks[number].fit(settings)
        advance(1)
    if embedder.has_joint:
        blocks[len(loaders)] = _joint_block(embedder, dict(blocks), task)
        blocks[len(loaders)].fit(settings)
    advance(1)
    if blocks and "trees" in settings.kinds:
        widest = blocks[max(blocks)]
        relevance = linear.relevance(widest.covariances, widest.task)
        if trees.can_grow_trees(widest.task) and _trees_would_help([*blocks.values()], relevance):
            widest.models["trees"] = [*trees.fit_trees(widest.columns, widest.task, relevance)]
    advance(1)
    return blocks
