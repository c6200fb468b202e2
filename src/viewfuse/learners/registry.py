"""The learners, by the names that `--model` takes and runs record."""

from viewfuse.learners.base import Learner
from viewfuse.learners.network.learner import NetworkLearner
from viewfuse.settings import Settings

LEARNERS: dict[str, type[Learner]] = {learner.name: learner for learner in (NetworkLearner,)}


def learner_for(settings: Settings) -> type[Learner]:
    """Any other name is that of a network, or of the backbone for one."""
    return LEARNERS.get(settings.model.name, NetworkLearner)
