"""CorrReg on a transformer's tokens, and Min-Max on its pooled features."""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from timm.models import VisionTransformer

import viewfuse as vf

torch.manual_seed(0)
pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
images = pixels.float().view(-1, 1, 8, 8) / 8 - 1

model = VisionTransformer(8, 4, in_chans=1, num_classes=10, embed_dim=64, depth=2, num_heads=4)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
regs = vf.attach(model, {"blocks.1.mlp.fc2": vf.CorrReg(), "head": vf.MinMax(on="input")})

for rows in torch.randint(1500, (400, 64)):
    loss = F.cross_entropy(model(images[rows]), labels[rows]) + regs.penalty(labels[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print({name: round(value.item(), 3) for name, value in regs.values.items()})
accuracy = (model.eval()(images[1500:]).argmax(1) == labels[1500:]).float().mean()
print(f"accuracy {accuracy:.1%}")
