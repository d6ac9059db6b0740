"""Each method, stopped again and again, ends with the weights of a run that never stopped."""

from itertools import count

import pytest
from harness import write_regions, write_shapes
from small_models import known

import l3
from l3 import catalog
from l3.core.hashes import weights_digest
from l3.errors import Paused
from l3.resuming import Resumption

CASES = [(task, method, {}) for task, entry in catalog.TASKS.items() for method in entry.methods]
CASES += [
    ("classify", "shot", {"finetune": True}),
    ("classify", "dcdan", {"binarisation": "stochastic"}),
    ("regress", "source-only", {"recolour": True}),
]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("resumed")
    table = write_shapes(root / "classify", 30, seed=1) / "metadata.csv"
    table.write_text(table.read_text().replace("colour", "label"))
    write_shapes(root / "shapes", 30, seed=1)
    write_shapes(root / "target", 60, seed=2, ground=200, labels=False)
    write_regions(root / "vqa", 20, seed=1)
    return {folder.name: l3.Dataset.scan(folder) for folder in root.iterdir()}


def interrupted(work, folder):
    """Paused after every third step, and started again each time. Gives the number of starts."""
    for starts in range(1, 30):
        steps = count(1)
        resume = Resumption(folder, should_pause=lambda steps=steps: next(steps) == 3)
        try:
            return work(l3.Workspace(resume=resume)), starts
        except Paused:
            assert list(folder.glob("*.state"))
    raise AssertionError("it does not get on")


def digest(checkpoint):
    return [weights_digest(part.state_dict()) for part in (checkpoint.model, checkpoint.task)]


def test_states_that_the_caller_keeps_outlast_the_training(sets, tmp_path):
    losses = []
    workspace = l3.Workspace(losses=losses.append, resume=Resumption(tmp_path, 0, kept=True))
    for _ in range(2):
        l3.train(sets["shapes"], "regress", "source-only", {"steps": 6}, workspace=workspace)
    assert len(losses) <= 7


@pytest.mark.parametrize(("task", "method", "given"), CASES)
def test_a_method_resumes_exactly(task, method, given, sets, tmp_path):
    entry, source = catalog.find_method(task, method), sets.get(task, sets["shapes"])
    target = sets["vqa" if task == "vqa" else "target"]
    settings = known(task, method, steps=7, adapt_steps=5, mechanism_steps=2, batch_size=8, **given)
    settings |= {"discovery": "search"} if task == "causal" else {}

    def train(workspace):
        beside = target if entry.trains_with_target else None
        return l3.train(source, task, method, settings, target=beside, workspace=workspace)

    def adapt(workspace):
        beside = source if entry.adapts_with_source else None
        return l3.adapt(trained, target, source=beside, workspace=workspace)

    trained, starts = interrupted(train, tmp_path)
    losses = []
    assert digest(trained) == digest(train(l3.Workspace(losses=losses.append)))
    assert starts >= (3 if losses else 1)  # A method that is solved in closed form has no steps.
    if entry.adapts:
        assert digest(interrupted(adapt, tmp_path)[0]) == digest(adapt(l3.Workspace()))
    assert not list(tmp_path.glob("*.state"))


def test_other_work_never_takes_up_a_saved_state(sets, tmp_path):
    def train(seed, **resume):
        workspace = l3.Workspace(resume=Resumption(tmp_path, **resume) if resume else None)
        return l3.train(
            sets["shapes"], "regress", "source-only", {"steps": 3}, seed=seed, workspace=workspace
        )

    with pytest.raises(Paused):
        train(0, should_pause=lambda: True)
    assert digest(train(1, seconds=0)) == digest(train(1))
    assert len(list(tmp_path.glob("*.state"))) == 1
