"""Whether a model is any good, in plain words."""

from typing import Any, Literal

LEAK_SHARE = 0.9  # of the model's gain over guessing, which one column must reach to be named
Level = Literal["better than guessing", "ranks only", "no better than guessing"]


def points(share: float) -> str:
    return f"{100 * share:+.1f}".replace("-0.0", "+0.0")


def _against(name: str, rival: dict[str, Any], with_units: bool = False) -> str:
    low, high = rival["model_gain_interval"]
    relation = (
        "better than"
        if low > 0
        else "worse than"
        if high < 0
        else "not clearly better or worse than"
    )
    interval = f"{' points, 95% interval' if with_units else ','} {points(low)} to {points(high)}"
    return f"{relation} {name} ({points(rival['model_gain'])}{interval})"


def _level(test: dict[str, Any], guess: dict[str, Any]) -> Level:
    """Beating the commonest class is not enough, as that may be rare among the test samples."""
    ranks = test["auc"] is not None and test["intervals"]["auc"][0] > 0.5
    if guess["model_gain_interval"][0] > 0 and (ranks or test["auc"] is None):
        return "better than guessing"
    return "ranks only" if ranks else "no better than guessing"


def _possible_leak(metrics: dict[str, Any], level: Level) -> str | None:
    accuracy, baselines = metrics["test"]["accuracy"], metrics["baselines"]
    guess, column = baselines["majority"]["accuracy"], baselines.get("best_column")
    if not column or column["accuracy"] - guess < LEAK_SHARE * (accuracy - guess):
        return None
    if level != "better than guessing" and column["interval"][0] <= guess:
        return None
    return (
        f"The column {column['column']} alone is right on {column['accuracy']:.1%}, so it does "
        "about as well as the whole model, or better. That may be a leak: if it is known only "
        "after the label is, list it in data.ignore."
    )


def verdict(metrics: dict[str, Any], feature_count: int) -> dict[str, Any]:
    """Its `level`, its `text`, and any `possible_leak`."""
    test, baselines = metrics["test"], metrics["baselines"]
    guess = baselines["majority"]
    level, always = _level(test, guess), f'always answering "{guess["label"]}"'
    result = f"right on {test['accuracy']:.1%} of {test['samples']:,} held-out samples"
    rivals = [_against("logistic regression", baselines["logistic_regression"])]
    if best := baselines.get("best_view"):
        rivals.append(_against(f'the best single view, "{best["view"]}"', best))
    if level == "better than guessing":
        *others, last = _against(always, guess, with_units=True), *rivals
        text = f"The model is {result}: {', '.join(others)}, and {last}."
    else:
        low, high = map(points, guess["model_gain_interval"])
        text = (
            f"no better than guessing: it is {result}, and {always} gets {guess['accuracy']:.1%} "
            f"({points(guess['model_gain'])} points, 95% interval {low} to {high})."
        )
        if level == "ranks only":
            text = (
                f"In accuracy, the model is {text} Its probabilities do rank the samples better "
                f"than chance (AUC {test['auc']:.3f})"
                + (
                    ", so a threshold chosen for a sensitivity may serve."
                    if test["positive"]
                    else "."
                )
            )
        else:
            text = f"The model is {text}"
    leak = _possible_leak(metrics, level) if feature_count > 1 else None
    return {"level": level, "text": text, "possible_leak": leak}
