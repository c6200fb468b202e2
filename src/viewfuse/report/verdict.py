"""Whether a model is any good, in plain words."""

from typing import Any, Literal

LEAK_SHARE = 0.9  # of the model's gain over guessing, which one column must reach to be named
LARGE_GAIN = 1 / 3  # of the mistakes that guessing makes
Level = Literal["better than guessing", "cannot tell", "ranks only", "no better than guessing"]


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
    if test["auc"] is None:  # the test has one class
        return "cannot tell"
    if guess["model_gain_interval"][0] > 0:
        return "better than guessing"
    if guess["model_gain"] >= LARGE_GAIN * (1 - guess["accuracy"]):
        return "cannot tell"
    return "ranks only" if test["intervals"]["auc"][0] > 0.5 else "no better than guessing"


def _possible_leak(metrics: dict[str, Any], level: Level) -> str | None:
    accuracy, baselines = metrics["test"]["accuracy"], metrics["baselines"]
    guess, column = baselines["majority"]["accuracy"], baselines.get("best_column")
    if not (column and column["column"]):
        return None
    gain = column["accuracy"] - guess
    is_clear = column["interval"][0] > guess and gain >= LARGE_GAIN * (1 - guess)
    if gain < LEAK_SHARE * (accuracy - guess) or not (is_clear or level == "better than guessing"):
        return None
    return (
        f"The column {column['column']} alone is right on {column['accuracy']:.1%}, so it does "
        "about as well as the whole model, or better. That may be a leak: if it is known only "
        "after the label is, list it in data.ignore."
    )


def _text(metrics: dict[str, Any], level: Level) -> str:
    test, baselines = metrics["test"], metrics["baselines"]
    guess = baselines["majority"]
    always = f'always answering "{guess["label"]}"'
    result = f"right on {test['accuracy']:.1%} of {test['samples']:,} held-out samples"
    if level == "better than guessing":
        rivals = [_against(always, guess, with_units=True)]
        rivals.append(_against("logistic regression", baselines["logistic_regression"]))
        if best := baselines.get("best_view"):
            rivals.append(_against(f'the best single view, "{best["view"]}"', best))
        return f"The model is {result}: {', '.join(rivals[:-1])}, and {rivals[-1]}."
    if test["auc"] is None:
        return (
            f"The model is {result}, but all of those are of one class, so this test cannot tell "
            "whether it is better than guessing."
        )
    low, high = map(points, guess["model_gain_interval"])
    evidence = (
        f"it is {result}, and {always} gets {guess['accuracy']:.1%} "
        f"({points(guess['model_gain'])} points, 95% interval {low} to {high})."
    )
    if level == "cannot tell":
        fix = "More are needed." if "folds" in metrics else "Cross-validation would test them all."
        return (
            "There are too few test samples, or groups of them, to be sure that the model is "
            f"better than guessing: {evidence} {fix}"
        )
    if level == "ranks only":
        use = ", so a threshold chosen for a sensitivity may serve" if test["positive"] else ""
        return (
            f"In accuracy, the model is no better than guessing: {evidence} Its probabilities do "
            f"rank the samples better than chance (AUC {test['auc']:.3f}){use}."
        )
    return f"The model is no better than guessing: {evidence}"


def verdict(metrics: dict[str, Any], feature_count: int) -> dict[str, Any]:
    """Its `level`, its `text`, and any `possible_leak`."""
    level = _level(metrics["test"], metrics["baselines"]["majority"])
    leak = _possible_leak(metrics, level) if feature_count > 1 else None
    return {"level": level, "text": _text(metrics, level), "possible_leak": leak}
