"""Two streams of unequal widths that meet in one fusion layer."""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import Tensor, nn

import viewfuse as vf


class TwoStreams(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top = nn.Sequential(nn.Linear(32, 96), nn.ReLU())
        self.bottom = nn.Sequential(nn.Linear(32, 48), nn.ReLU())
        self.fusion = nn.Linear(96 + 48, 64)
        self.head = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(64, 10))

    def forward(self, top: Tensor, bottom: Tensor) -> Tensor:
        return self.head(self.fusion(torch.cat([self.top(top), self.bottom(bottom)], 1)))


torch.manual_seed(0)
pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
top, bottom = (pixels.float() / 16).split(32, 1)

model = TwoStreams()
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
regs = vf.attach(model, {"fusion": vf.CorrReg(views=(96, 48)), "head": vf.MinMax()})

for rows in torch.randint(1500, (400, 64)):
    logits = model(top[rows], bottom[rows])
    loss = F.cross_entropy(logits, labels[rows]) + regs.penalty(labels[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

accuracy = (model(top[1500:], bottom[1500:]).argmax(1) == labels[1500:]).float().mean()
print(f"accuracy {accuracy:.1%}, correlation {regs.stats['fusion/CorrReg/correlation']:.2f}")
