"""Fill in the network's open settings, by rules that suit the data and the machine."""

from viewfuse.data import Split
from viewfuse.learners.context import FitContext
from viewfuse.learners.network.architectures import architecture_for
from viewfuse.settings import Settings, TrainingPrecision, TrainSettings
from viewfuse.views import View, complete_encoder_settings, fit_views

WIDE_TABLE = 8_000  # columns; beyond this each step is slow, so there are fewer
REFIT_SHARE = 0.08  # fewer validation rows than this are not worth training again for


class Schedule(TrainSettings):
    """The training settings once none is open."""

    batch_size: int
    learning_rate: float
    precision: TrainingPrecision

    @classmethod
    def of(cls, plan: Settings) -> Schedule:
        return cls(**plan.train.model_dump())

    def batches_per_epoch(self, samples: int) -> int:
        """Each epoch leaves out a random remainder."""
        return max(samples // self.batch_size, 1)

    def total_steps(self, samples: int) -> int:
        return self.steps or (self.epochs or 1) * self.batches_per_epoch(samples)


def trains_encoders(views: list[View]) -> bool:
    """Whether each step runs an encoder, which is slow, or only a few layers on features."""
    return any(view.encoder_mode in ("fine-tuned", "from scratch") for view in views)


def _default_steps(views: list[View], reads_pixels: bool, per_epoch: float) -> float:
    """Many epochs for small data, and few for large. `per_epoch` is the steps in one."""
    if reads_pixels:
        return max(20 * per_epoch, min(100 * per_epoch, 300))
    if any(view.encoder_mode == "from scratch" for view in views):
        return min(max(48 * per_epoch, 150), max(1600, 12 * per_epoch))
    if trains_encoders(views):
        return max(10 * per_epoch, 100)
    steps = min(max(100 * per_epoch, 150), max(600, 12 * per_epoch))
    excess = sum(view.column_count or 0 for view in views) / WIDE_TABLE
    return max(steps / excess, min(steps, 150), 3 * per_epoch) if excess > 1 else steps


def complete_settings(context: FitContext, settings: Settings, split: Split) -> Settings:
    """Settle every open setting but the regularizers, with no regard to the clock."""
    architecture, dataset = architecture_for(settings.model.name), context.dataset
    if settings.folds:
        settings = settings.with_defaults({"train.refit": True})
    if settings.images.size is None:
        settings = settings.with_defaults(architecture.sizes)
    settings, backbone = settings.with_defaults(architecture.defaults), architecture.backbone
    settings = complete_encoder_settings(
        dataset, settings, split.train, context.runtime, backbone, context.encoders
    )
    views, samples = fit_views(dataset, split.train, settings), len(split.development)
    batch_size = 128
    if trains_encoders(views):  # up to about 128 encoder passes in a batch
        batch_size = max(64 // max(sum(view.encoder_passes for view in views) // 2, 1), 8)
    fine_tunes = any(view.encoder_mode == "fine-tuned" for view in views)
    defaults = {
        "model.dropout": 0.3,
        "train.batch_size": batch_size,
        "train.learning_rate": 0.05 if settings.train.optimizer == "sgd" else 3e-3,
        "train.refit": len(split.validation) > REFIT_SHARE * samples and not fine_tunes,
    }
    settings = settings.with_defaults(defaults)
    if settings.train.epochs is not None:
        return settings
    per_epoch = max(samples / Schedule.of(settings).batch_size, 1)
    steps = _default_steps(views, backbone is None, per_epoch)
    return settings.with_defaults({"train.steps": round(steps)})
