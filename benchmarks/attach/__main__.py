"""python -m benchmarks.attach [WORD ...] runs the cases whose names hold any of the words.

Finished trainings are kept in runs/attach-benchmark. Delete it after changing a default form.
"""

import sys
from functools import partial

import torch

import viewfuse as vf
from benchmarks.attach.cases import CASES, UNDERFIT_CASES, Case
from benchmarks.attach.trials import DEFAULT, PLAIN, Arm, gains, mean_and_spread, over_seeds
from benchmarks.tools import row

ARMS = [
    DEFAULT,
    Arm("label smoothing", label_smoothing=0.1),
    Arm("dropout", dropout=0.3),
    Arm("strength 0.2", partial(vf.attach, strength=0.2), varies_strength=True),
    Arm("strength 5", partial(vf.attach, strength=5), varies_strength=True),
]
FUSION_ARMS = [
    Arm("CorrReg", lambda model: vf.attach(model, {"fusion": vf.CorrReg()})),
    Arm("both", lambda model: vf.attach(model, {"fusion": vf.CorrReg(), "": vf.MinMax()})),
]


def print_gains(cases: list[Case]) -> None:
    row("Case", "Plain: training, test", *(arm.name for arm in ARMS), "Log loss: plain, attach")
    for case in cases:
        plain = [over_seeds(case, PLAIN, key).mean() for key in ("training_accuracy", "accuracy")]
        losses = [over_seeds(case, arm, "log_loss").mean() for arm in (PLAIN, DEFAULT)]
        row(
            case.name + ("*" if case.held_out else ""),
            "{:.0f}, {:.1f}".format(*plain),
            *(mean_and_spread(gains(case, arm)) for arm in ARMS),
            "{:.2f}, {:.2f}".format(*losses),
        )


def print_means(cases: list[Case]) -> None:
    held_out = [case for case in cases if case.held_out]
    for title, chosen in (("mean", cases), ("mean of the held-out", held_out)):
        means = [torch.tensor([gains(case, arm).mean() for case in chosen]) for arm in ARMS]
        row(title, "", *(f"{values.mean():+.2f}" for values in means), "")


def print_robustness(cases: list[Case]) -> None:
    metrics = ("accuracy", "missing", "occluded")
    columns = [(arm, metric) for arm in FUSION_ARMS for metric in metrics]
    row("Case", "Plain: missing, occluded", *(f"{arm.name}: {metric}" for arm, metric in columns))
    for case in cases:
        plain = [over_seeds(case, PLAIN, metric).mean() for metric in metrics[1:]]
        row(
            case.name + ("*" if case.held_out else ""),
            "{:.1f}, {:.1f}".format(*plain),
            *(mean_and_spread(gains(case, *column)) for column in columns),
        )
    means = [torch.tensor([gains(case, *column).mean() for case in cases]) for column in columns]
    row("mean", "", *(f"{values.mean():+.2f}" for values in means))


def asked_for(cases: list[Case]) -> list[Case]:
    return [case for case in cases if any(word in case.name for word in sys.argv[1:] or [""])]


chosen = asked_for(CASES)
print_gains(chosen)
print_means(chosen)
print()
print_gains(asked_for(UNDERFIT_CASES))
print()
print_robustness([case for case in chosen if case.two_streams])
