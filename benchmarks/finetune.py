"""A user's own model: plain PyTorch fine-tunes a ResNet-18 on class folders. l3 has no part in it.

python -m benchmarks.finetune office31/amazon/images OUT [--seed N]

It writes OUT/weights.pth and OUT/classes.txt.
"""

from pathlib import Path

import timm
import torch
import typer
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def main(folder: Path, out: Path, seed: int = 0, epochs: int = 4) -> None:
    torch.manual_seed(seed)
    steps = [
        transforms.Resize(256),
        transforms.RandomCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    batches = DataLoader(images, batch_size=32, shuffle=True, drop_last=True)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(images.classes))
    model.to(memory_format=torch.channels_last).train()
    body = [tensor for name, tensor in model.named_parameters() if not name.startswith("fc.")]
    optimiser = torch.optim.AdamW([{"params": body}, {"params": model.fc.parameters()}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [5e-4, 5e-3], epochs * len(batches))
    for epoch in range(epochs):
        for pixels, labels in batches:
            with torch.autocast("cpu", torch.bfloat16):
                logits = model(pixels.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(logits.float(), labels)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}", flush=True)
    out.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), out / "weights.pth")
    (out / "classes.txt").write_text("\n".join(images.classes) + "\n")


if __name__ == "__main__":
    typer.run(main)
