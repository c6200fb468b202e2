"""Inside a Lightning module, where one step function serves training and validation."""

import lightning
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import viewfuse as vf


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
        self.regs = vf.attach(self.net)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        pixels, labels = batch
        logits = self.net(pixels)
        loss = F.cross_entropy(logits, labels) + self.regs.penalty(labels)  # zero in validation
        self.log_dict({"accuracy": (logits.argmax(1) == labels).float().mean(), **self.regs.values})
        return loss

    validation_step = training_step

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 3e-3)


torch.manual_seed(0)
pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
train = TensorDataset(pixels[:1500].float() / 16, labels[:1500])
held_out = TensorDataset(pixels[1500:].float() / 16, labels[1500:])

trainer = lightning.Trainer(max_epochs=12, devices=1, logger=False, enable_checkpointing=False)
sampler = vf.BalancedBatchSampler(labels[:1500], batch_size=64)
trainer.fit(model := Classifier(), DataLoader(train, batch_sampler=sampler))
accuracy = trainer.validate(model, DataLoader(held_out, 64))[0]["accuracy"]
