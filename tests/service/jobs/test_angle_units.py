"""An angle whose unit is in doubt is refused before any work, however training is asked for."""

import pytest
from harness import detail_of, l3, write_dials

from l3 import Workspace, train
from l3.errors import InvalidDataset

ASKED = "The angle 'steering' runs from -3 to 3, which could be degrees, radians or turns."


@pytest.fixture
def steering(tmp_path):
    folder = write_dials(tmp_path / "steering", 14, seed=0)
    rows = (f"{n:03}.png,{n % 7 - 3}" for n in range(14))
    (folder / "metadata.csv").write_text("\n".join(["file_name,steering", *rows]))
    return folder


def test_python_asks_and_takes_the_answer(steering):
    stages = []
    workspace = Workspace(progress=lambda *report: stages.append(report))
    with pytest.raises(InvalidDataset, match=ASKED):
        train(steering, "regress", settings={"angles": "steering"}, workspace=workspace)
    assert not stages
    trained = train(steering, "regress", settings={"angles": "steering=degrees", "steps": 1})
    assert trained.task.scales.turns == {"steering": 360}


def test_the_command_asks(steering, tmp_path):
    done = l3(
        "train", steering, "--task", "regress", "--angle", "steering", "--out", tmp_path / "c"
    )
    assert done.returncode
    assert ASKED in " ".join(done.stderr.split())


def test_the_service_asks_and_queues_nothing(server, steering):
    id = server.client.upload(steering).id
    jobs = len(server.listed("jobs"))
    for spec in (
        {"kind": "train", "dataset": id},
        {"kind": "experiment", "source": id, "target": id},
    ):
        spec |= {"task": "regress", "settings": {"angles": ["steering"]}}
        assert ASKED in detail_of(server.http.post("/v1/jobs", json=spec), 422)
    assert len(server.listed("jobs")) == jobs
