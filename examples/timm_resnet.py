"""Regularize a timm ResNet, without naming a layer."""

import timm
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits

import viewfuse as vf

torch.manual_seed(0)
pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
images = F.interpolate(pixels.float().view(-1, 1, 8, 8) / 16, 16)

model = timm.create_model("resnet10t", in_chans=1, num_classes=10)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
regs = vf.attach(model)
print(regs)

for rows in torch.randint(1500, (80, 64)):
    loss = F.cross_entropy(model(images[rows]), labels[rows]) + regs.penalty(labels[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

regs.remove()
accuracy = (model.eval()(images[1500:]).argmax(1) == labels[1500:]).float().mean()
print(f"accuracy {accuracy:.1%}")
