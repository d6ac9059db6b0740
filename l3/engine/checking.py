"""A check set: a few labelled target images that adaptation never sees, scored before and after."""

import numpy as np

from l3.core.hashes import short_hashes
from l3.core.outcomes import Check
from l3.data.dataset import Dataset
from l3.data.labels import Labels
from l3.engine.batches import condensed_outputs
from l3.errors import InvalidDataset, InvalidSettings
from l3.metrics import intervals
from l3.tasks.checkpoint import Checkpoint
from l3.workspace import Workspace


def unseen_labels(checkpoint: Checkpoint, check: Dataset, labels: Labels) -> Labels:
    """Keep the labels of the check set's images that the checkpoint was not fitted on."""
    manifest, name = checkpoint.manifest, checkpoint.task.CHECKED
    if checkpoint.task.better is None:
        raise InvalidSettings(
            f"The task {manifest.task!r} does not say whether a higher or a lower {name!r} is "
            f"better, so a check set cannot judge it. Declare it among the task's "
            "`metrics`, or leave the check set out."
        )
    rows = np.array(check.by_content(labels.rows))
    seen = np.union1d(checkpoint.trained_on, checkpoint.adapted_on)
    rows = rows[~np.isin(short_hashes(check.samples[row].digest for row in rows), seen)]
    if not len(rows):
        raise InvalidDataset(
            "The checkpoint was fitted on every labelled image of the check set. Give other ones."
        )
    return labels.renumbered(rows)


def compare(
    before: Checkpoint, after: Checkpoint, check: Dataset, labels: Labels, workspace: Workspace
) -> Check:
    name, sign = before.task.CHECKED, 1 if before.task.better == "higher" else -1

    def scored(checkpoint: Checkpoint) -> tuple[intervals.Floats, intervals.Interval | None]:
        outputs = condensed_outputs(checkpoint, check, labels, after.manifest.noise, workspace)
        each = checkpoint.task.each(outputs, labels)[name]
        return each, checkpoint.task.intervals(outputs, labels, {name: each.mean()}).get(name)

    (old, old_interval), (new, new_interval) = scored(before), scored(after)
    is_share = before.task.is_share(np.append(old, new))
    interval = intervals.of_change_in_share(old, new) if is_share else intervals.of_mean(new - old)
    least, most = sorted(sign * end for end in interval or (0, 0))
    return Check(
        name=name,
        samples=len(old),
        before=old.mean(),
        after=new.mean(),
        change=(new - old).mean(),
        interval=interval,
        before_interval=old_interval,
        after_interval=new_interval,
        better=int((sign * (new - old) > 0).sum()),
        worse=int((sign * (new - old) < 0).sum()),
        outcome="helped" if least > 0 else "hurt" if most < 0 else "unclear",
    )
