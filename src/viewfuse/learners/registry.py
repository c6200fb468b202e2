"""The learners, by the names that `--model` takes and runs record."""

from viewfuse.learners.base import Learner
from viewfuse.learners.network.architectures import ARCHITECTURES
from viewfuse.learners.network.learner import NetworkLearner
from viewfuse.learners.stack.learner import StackLearner
from viewfuse.settings import Settings

LEARNERS: dict[str, type[Learner]] = {x.name: x for x in (StackLearner, NetworkLearner)}


def learner_for(settings: Settings) -> type[Learner]:
    """The model's name is that of a learner, a paper's network, or else a backbone."""
    model = settings.model
    if model.name in LEARNERS:
        return LEARNERS[model.name]
    return NetworkLearner if model.name in ARCHITECTURES else LEARNERS[model.learner or "stack"]
