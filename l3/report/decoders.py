"""This trains decoders for an experiment's pictures. They are never saved."""

from dataclasses import replace

import torch

from l3 import catalog
from l3.data.dataset import Dataset
from l3.methods.base import Model
from l3.tasks.checkpoint import Checkpoint
from l3.workspace import Workspace

MOST_IMAGES = 2000


def with_decoders(
    trained: Checkpoint, final: Checkpoint, source: Dataset, target: Dataset, workspace: Workspace
) -> tuple[Checkpoint, Checkpoint]:
    """Return a method's trained and final checkpoints, with decoders if the method has any.

    They are for drawing only: their manifests still say that they keep no decoder.
    """
    if trained.model.has_decoder or type(trained.model).learn_decoder is Model.learn_decoder:
        return trained, final
    first = _taught(trained, source, workspace)
    if catalog.find_method(final.manifest.task, final.manifest.method).starts_afresh:
        last = _taught(final, target, workspace)
    else:
        # The source's decoder shows a target image as the source would have shown it.
        last = _rebuilt(final, first, final.model)
    first.has_decoder = last.has_decoder = True
    return replace(trained, model=first), replace(final, model=last.to(workspace.device))


def _taught(checkpoint: Checkpoint, dataset: Dataset, workspace: Workspace) -> Model:
    torch.manual_seed(checkpoint.manifest.seed)
    model = _rebuilt(checkpoint, checkpoint.model).to(workspace.device)
    everything = range(len(dataset))
    rows = dataset.by_content(everything, held_out=False) or dataset.by_content(everything)
    inputs = checkpoint.inputs(dataset, rows[:MOST_IMAGES], workspace)
    # A saved state would hold the decoder.
    model.learn_decoder(inputs, replace(workspace, resume=None))
    return model


def _rebuilt(checkpoint: Checkpoint, *layers: Model) -> Model:
    """Build the checkpoint's model with its decoder, and load each model's tensors in turn."""
    own = checkpoint.model
    model = type(own)(own.settings, checkpoint.task.width, own.built_with)
    for layer in layers:
        model.take_over(layer)
    return model.eval()
