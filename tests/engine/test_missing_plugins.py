"""What a user is told when a plug-in is gone or broken, and its checkpoints are not."""

from dataclasses import replace
from importlib.metadata import EntryPoint

import pytest
from harness import write_dials

import l3
from l3 import catalog
from l3.core import plugins
from l3.errors import InvalidCheckpoint, InvalidSettings
from l3.tasks.regress import REGRESS


@pytest.fixture
def source(tmp_path):
    return write_dials(tmp_path / "source", 12, seed=0)


def test_a_checkpoint_names_the_code_that_it_lacks(source, tmp_path, monkeypatch):
    monkeypatch.setitem(catalog.TASKS, "gauge", REGRESS)
    l3.train(source, "gauge", catalog.BASELINE, {"steps": 1}).save(file := tmp_path / "c.l3")

    monkeypatch.setitem(catalog.TASKS, "gauge", replace(REGRESS, module="no_such_module:Gauge"))
    with pytest.raises(InvalidCheckpoint, match="no_such_module:Gauge cannot be imported"):
        l3.load(file)
    with pytest.raises(InvalidSettings, match="no_such_module:Gauge cannot be imported"):
        l3.train(source, "gauge", catalog.BASELINE)

    monkeypatch.delitem(catalog.TASKS, "gauge")
    with pytest.raises(InvalidCheckpoint, match=r"missing\. Unknown task 'gauge'.*plug-in"):
        l3.load(file)


def test_a_broken_method_does_not_hide_the_refusal_of_another(source, monkeypatch):
    trained = l3.train(source, "regress", catalog.BASELINE, {"steps": 1})
    point = EntryPoint("regress.broken", "no_such_module:METHOD", plugins.METHODS)
    offered = {plugins.METHODS: {point.name: point}}
    monkeypatch.setattr(plugins, "offered", lambda group: offered.get(group, {}))
    with pytest.raises(InvalidSettings, match="'source-only' does not adapt"):
        l3.adapt(trained, source)
