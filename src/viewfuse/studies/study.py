"""What a study is made of."""

from typing import Literal, Self

from viewfuse.errors import InputError, format_list
from viewfuse.settings import Count, Overrides, Section, flatten


class Arm(Section):
    name: str
    settings: Overrides = {}
    candidates: list[Overrides] = []
    """Alternatives on top of `settings`, of which validation rows choose one."""
    inherit: list[str] = []
    """Earlier arms whose chosen candidates this one takes over."""
    self_tuning: bool = False
    """Whether the learner chooses its regularizers, as in `train`. Otherwise unset means none."""
    baseline: str | None = None
    """One of the simple learners in `BASELINES`, to fit in place of the settings' own."""
    optional: bool = False
    """Whether it runs only when it is asked for."""
    against: str | None = None
    """The arm that differences are taken from; by default the first."""
    paper: list[str] = []
    """The published result for each of the study's measures."""
    point: tuple[str, float] | None = None
    """The curve that this arm lies on, and its weight there."""


class Study(Section):
    title: str
    arms: list[Arm]
    seeds: Count = 5
    measures: list[str] = ["accuracy"]
    notes: list[str] = []
    on: Literal["test", "validation"] = "test"
    official_trials: bool = False
    """Whether each seed also takes the data set's next official split, and tunes on it."""
    max_epochs: Count | None = None
    details: bool = False
    """Whether the report shows each arm's features, confusions and mistakes."""

    def with_arms(self, names: list[str]) -> Self:
        """The named arms, and those that they build on or are measured against. With no names,
        those that are not optional.
        """
        if "all" in map(str.casefold, names):
            return self
        names = names or [arm.name for arm in self.arms if not arm.optional]
        arms = {arm.name.casefold(): arm for arm in self.arms}
        if unknown := [name for name in names if name.casefold() not in arms]:
            listed = format_list([arm.name for arm in self.arms], 40)
            raise InputError(f"there is no arm {unknown[0]!r}; the arms are {listed}")
        wanted = {arms[name.casefold()].name for name in names}
        for arm in reversed(self.arms):
            if arm.name in wanted:
                wanted |= {*arm.inherit, arm.against or self.arms[0].name}
        kept = [arm for arm in self.arms if arm.name in wanted]
        return self.model_copy(update={"arms": kept})

    def overridden_by(self, changes: Overrides) -> Self:
        """Drop the arms' own values of the changed settings, unless those tell the arms apart."""
        keys = flatten(changes, ".").keys()
        tried = [{**arm.settings, **extra} for arm in self.arms for extra in arm.candidates or [{}]]
        for key in keys:
            if any(other.get(key) != tried[0].get(key) for other in tried):
                raise InputError(
                    f"setting {key}: the arms differ in it, so one value cannot serve them all. "
                    "Leave it out, or choose arms that agree with --arm."
                )
        arms = []
        for arm in self.arms:
            kept = {key: value for key, value in arm.settings.items() if key not in keys}
            arms.append(arm.model_copy(update={"settings": kept}))
        return self.model_copy(update={"arms": arms})
