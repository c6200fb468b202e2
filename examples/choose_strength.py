"""Choose a strength on validation samples, with the same seeds for every candidate."""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn

import viewfuse as vf

pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
pixels = pixels.float() / 16
train, validation, test = torch.arange(len(labels)).split([300, 750, 747])


def fit(strength: float, seed: int) -> nn.Module:
    torch.manual_seed(seed)  # the same first weights and batches, whatever the strength
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    with vf.attach(model, strength=strength) as regs:
        for rows in train[torch.randint(len(train), (300, 64))]:
            loss = F.cross_entropy(model(pixels[rows]), labels[rows]) + regs.penalty(labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return model.eval()


def score(model: nn.Module, rows: torch.Tensor) -> float:
    return (model(pixels[rows]).argmax(1) == labels[rows]).float().mean().item()


# Strength 0 is the plain model. Steps of five are fine enough.
scores = {
    strength: torch.tensor([score(fit(strength, seed), validation) for seed in range(3)])
    for strength in (0, 0.2, 1, 5)
}
for strength, values in scores.items():
    print(f"strength {strength}: {values.mean():.1%}, sd {values.std():.1%} over seeds")

best = max(scores, key=lambda strength: scores[strength].mean())
accuracy = score(fit(best, seed=0), test)  # the test samples are scored once, after choosing
print(f"chose {best}; test accuracy {accuracy:.1%}")
