"""This trains a student on SAM's masks, and measures how well the two agree."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from l3.data.masks import Masks
from l3.masks.distil.student import Student
from l3.masks.sam.logits import overlaps
from l3.nets.losses import binary_cross_entropy
from l3.nets.optimiser import optimise
from l3.nets.precision import fast_precision
from l3.nets.transfer import send, take
from l3.workspace import Workspace

BATCH = 8
LEARNING_RATE = 8e-3
AUDIT_GRID = 256


def train_student(
    images: Tensor, masks: Sequence[Masks], slots: int, steps: int, workspace: Workspace
) -> Student:
    """Train a student on (N, 3, S, S) uint8 images. The same input gives the same student."""
    side, device = images.shape[-1], workspace.device
    pixels = images.to(device) / 255
    targets = [torch.from_numpy(own.coverage(side, side)).half().to(device) for own in masks]
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        student = Student(side, slots).to(device).to(memory_format=torch.channels_last)

        def loss(batch: Tensor) -> Tensor:
            moved = [_augmented(torch.cat([pixels[row], targets[row]])) for row in batch.tolist()]
            with fast_precision(device):
                logits, presence = student(torch.stack([planes[:3] for planes in moved]))
            return _matched_loss(logits, presence.float(), [planes[3:] for planes in moved])

        optimise(
            student.parameters(),
            loss,
            len(pixels),
            steps=steps,
            batch_size=BATCH,
            learning_rate=LEARNING_RATE,
            weight_decay=0.02,
            stage="Training a student",
            kept=[student],
            workspace=workspace,
        )
    student.learn_domain(pixels)
    return student.eval()


def agreement(sam: Masks, student: Masks) -> float:
    """Return the mean, over SAM's masks, of the best IoU with one of the student's.

    A small mask counts as much as a large one, so losing small objects shows.
    """
    if not len(sam) or not len(student):
        return float(len(sam) == len(student))
    grid = (min(sam.height, AUDIT_GRID), min(sam.width, AUDIT_GRID))
    planes = (torch.from_numpy(masks.coverage(*grid) >= 0.5) for masks in (sam, student))
    return float(overlaps(*planes).amax(1).mean())


def _augmented(planes: Tensor) -> Tensor:
    """Shift and perhaps mirror the planes, so that a few images show an object in many places."""
    side = planes.shape[-1]
    margin = side // 16
    x, y, mirror = torch.randint(2 * margin + 1, (3,)).tolist()
    shifted = F.pad(planes, (margin,) * 4, mode="replicate")[:, y : y + side, x : x + side]
    return shifted.flip(2) if mirror % 2 else shifted


def _matched_loss(logits: Tensor, presence: Tensor, targets: list[Tensor]) -> Tensor:
    """Each of SAM's masks trains the slot that fits it best, so their order does not matter.

    A slot left over only learns that it was absent. Its mask is not pushed to be empty, since
    SAM often skips in one image what it finds in the next.
    """
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and seldom needed.

    logits = logits.flatten(2).float()
    slots = logits.shape[1]
    fits, places, wanted = [], [], []
    with torch.no_grad():
        for image, (guess, target) in enumerate(zip(logits.sigmoid(), targets, strict=True)):
            target = target.flatten(1)
            dice = 2 * guess @ target.T / (guess.sum(1)[:, None] + target.sum(1) + 1)
            fits.append(dice + 0.1 * presence[image].sigmoid()[:, None])
    # The matching runs on the CPU. One copy of the whole batch waits for a GPU only once.
    on_cpu = torch.cat(fits, dim=1).nan_to_num().cpu().split([len(own) for own in targets], dim=1)
    for image, (fit, target) in enumerate(zip(on_cpu, targets, strict=True)):
        slot, mask = linear_sum_assignment(fit.numpy(), maximize=True)
        places.append(image * slots + slot)
        wanted.append(take(target.flatten(1), torch.from_numpy(mask)))
    matched = send(torch.from_numpy(np.concatenate(places)), logits.device)
    present = torch.zeros_like(presence).flatten().index_fill_(0, matched, 1)
    chosen, target = logits.flatten(0, 1)[matched], torch.cat(wanted)
    guess = chosen.sigmoid()
    dice = (2 * (guess * target).sum(1) + 1) / (guess.sum(1) + target.sum(1) + 1)
    pixelwise = binary_cross_entropy(chosen, target).mean(1)
    masks = (1 - dice + 2 * pixelwise).sum() / max(1, len(matched))
    return masks + F.binary_cross_entropy_with_logits(presence.flatten(), present)
