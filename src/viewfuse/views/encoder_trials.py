"""The choices about encoders that only a trial on the data, or a clock, can make."""

from itertools import pairwise
from typing import NamedTuple

from viewfuse.data import Dataset, Rows
from viewfuse.models.backbones import SMALL_CNN
from viewfuse.runtime import Runtime
from viewfuse.settings import Overrides, Settings
from viewfuse.views.encoder_settings import (
    MANY_PASSES,
    SMALL_IMAGE,
    backbone_sizes,
    complete_encoder_settings,
    native_sizes,
    pass_count,
)
from viewfuse.views.kinds import fit_views
from viewfuse.views.mesh import Mesh

MIN_TRIAL_SAMPLES, FEW_RENDERS = 150, 6


class Shortcut(NamedTuple):
    """A `cheap` value of a setting, to take if a trial shows it to be as good as the `rival`."""

    title: str
    setting: str
    cheap: int
    rival: int


class EncoderCandidate(NamedTuple):
    title: str
    overrides: Overrides
    trial_overrides: Overrides
    """What makes a short trial of it cheaper."""


def encoder_candidates(dataset: Dataset, settings: Settings, rows: Rows) -> list[EncoderCandidate]:
    """The encoders between which only a trial on the data can decide, if there are any."""
    sizes, model = native_sizes(dataset, settings, rows), settings.model
    if model.backbones or not model.pretrained or not sizes or max(sizes.values()) > SMALL_IMAGE:
        return []
    small = {"images.backbone_size": settings.images.backbone_size or 112, "model.finetune": False}
    return [
        EncoderCandidate("pretrained features", {}, small),
        EncoderCandidate("a network from scratch", {"model.name": SMALL_CNN}, {}),
    ]


def encoder_shortcuts(
    dataset: Dataset, settings: Settings, rows: Rows, runtime: Runtime
) -> list[Shortcut]:
    """Those that the settings leave open, where the default encoder has a long job on a CPU.
    Of several for one setting, the cheapest comes first.
    """
    model, images = settings.model, settings.images
    is_default = model.name in ("auto", "fusion") and model.pretrained and not model.backbones
    if not (is_default and runtime.on_cpu and len(rows) >= MIN_TRIAL_SAMPLES) or model.finetune:
        return []
    if not native_sizes(dataset, settings, rows):
        return []
    plan, shortcuts = complete_encoder_settings(dataset, settings, rows, runtime), []
    if pass_count(dataset, plan, rows) < MANY_PASSES:
        return []
    has_meshes = any(isinstance(view, Mesh) for view in fit_views(dataset, rows, plan))
    if has_meshes and not settings.mesh.views:
        usual, title = settings.mesh.view_count, f"only {FEW_RENDERS} views of a mesh"
        shortcuts.append(Shortcut(title, "mesh.views", FEW_RENDERS, usual))
        fewer = settings.updated({"mesh.views": FEW_RENDERS})
        plan = complete_encoder_settings(dataset, fewer, rows, runtime)
    is_open = not (images.size or images.crop or images.backbone_size)
    for cheap, rival in pairwise(reversed(backbone_sizes(plan)[:3])):
        if is_open and (plan.images.backbone_size or 0) >= rival:
            shortcuts.append(
                Shortcut(f"images of {cheap} px", "images.backbone_size", cheap, rival)
            )
    return shortcuts


def needs_encoder_trials(
    dataset: Dataset, settings: Settings, rows: Rows, runtime: Runtime
) -> bool:
    is_open = settings.model.name in ("auto", "fusion")
    has_candidates = is_open and encoder_candidates(dataset, settings, rows)
    return bool(has_candidates or encoder_shortcuts(dataset, settings, rows, runtime))


def cheaper_encoders(request: Settings, plan: Settings) -> list[tuple[Overrides, float]]:
    """Ways to spend less on frozen encoders, best first, with costs relative to the plan's."""
    planned = plan.images.backbone_size
    if not planned or request.images.backbone_size or request.images.size:
        return []
    sizes = [side for side in backbone_sizes(plan) if side <= planned] or [planned]
    return [({"images.backbone_size": side}, (side / planned) ** 2) for side in sizes]
