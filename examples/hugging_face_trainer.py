"""Inside a Hugging Face `Trainer`, with gradient accumulation."""

import torch
from sklearn.datasets import load_digits
from transformers import Trainer, TrainingArguments, ViTConfig, ViTForImageClassification

import viewfuse as vf


class RegularizedTrainer(Trainer):
    def __init__(self, **arguments) -> None:
        super().__init__(**arguments)
        self.regs = vf.attach(self.model)
        # The loss below is a mean over one batch, so Trainer must scale it for accumulation.
        self.model_accepts_loss_kwargs = False

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        labels = inputs["labels"]  # label smoothing takes them out of `inputs`
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True)
        loss = loss + self.regs.penalty(labels)  # zero in evaluation
        return (loss, outputs) if return_outputs else loss


torch.manual_seed(0)
pixels, labels = load_digits(return_X_y=True)
images = torch.tensor(pixels).float().view(-1, 1, 8, 8) / 8 - 1
samples = [{"pixel_values": x, "labels": y} for x, y in zip(images, labels, strict=True)]

# A pretrained model from `AutoModelFor...Classification.from_pretrained` goes in the same way.
config = ViTConfig(
    image_size=8,
    patch_size=4,
    num_channels=1,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_labels=10,
)
arguments = TrainingArguments(
    output_dir="runs/hugging-face",
    num_train_epochs=15,
    learning_rate=2e-3,
    per_device_train_batch_size=32,
    gradient_accumulation_steps=2,
    save_strategy="no",
    report_to="none",
)
trainer = RegularizedTrainer(
    model=ViTForImageClassification(config), args=arguments, train_dataset=samples[:1500]
)
trainer.train()

accuracy = (trainer.predict(samples[1500:]).predictions.argmax(1) == labels[1500:]).mean()
print(f"accuracy {accuracy:.1%}")
