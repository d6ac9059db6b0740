"""Failures that a user can act on. Each message names the bad value and the fix."""


class L3Error(Exception):
    """Base of every error that is shown to users without a traceback."""


class InvalidSettings(L3Error):
    """An unknown task, method or setting, or a value that it does not take."""


class InvalidDataset(L3Error):
    """An archive, folder, table or set of labels that cannot be used."""


class InvalidImage(InvalidDataset):
    """A file that cannot be read as an image."""


class InvalidCheckpoint(L3Error):
    """A file that is not a checkpoint, or not one that this release can open."""


class WeightsUnavailable(L3Error):
    """Pretrained weights that cannot be fetched or do not fit their model."""


class HubUnreachable(WeightsUnavailable):
    """The model hub did not answer. That may pass, so a job that meets it is tried again."""


class TrainingDiverged(L3Error):
    """The loss stopped being a finite number."""


class Paused(Exception):
    """Work stopped because it was asked to, and has saved what it needs to go on."""
