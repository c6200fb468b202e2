"""How the gain of the paper's Min-Max grows as Quick-CNN overfits: by length and by set size."""

from dataclasses import replace

import viewfuse as vf
from benchmarks.attach import models
from benchmarks.attach.cases import QUICK_CNN, images
from benchmarks.attach.trials import PLAIN, Arm, gains, mean_and_spread, over_seeds
from benchmarks.tools import row

# The layer and the lambda that validation chose in `viewfuse reproduce minmax-table1`.
PAPER = Arm("paper's Min-Max", lambda model: vf.attach(model, {"ip1": vf.MinMax(lam=1e-5)}))

row("Images", "Steps", "Plain: training", "Plain: test", "Gain (sd)")
for count, steps in [(10_000, 1000), (10_000, 4000), (2_500, 1000)]:
    same_as_in_attach = (count, steps) == (10_000, QUICK_CNN.steps)
    name = "Quick-CNN" if same_as_in_attach else f"Quick-CNN, {count} images, {steps} steps"
    case = images(name, False, models.quick_cnn, replace(QUICK_CNN, steps=steps), count, unit=1.0)
    plain = [over_seeds(case, PLAIN, key).mean() for key in ("training_accuracy", "accuracy")]
    row(count, steps, *(f"{value:.1f}" for value in plain), mean_and_spread(gains(case, PAPER)))
