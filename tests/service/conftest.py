import pytest
from harness import QUICK, serving
from local import settings_from

from l3.service.backend import connect


@pytest.fixture(scope="session")
def server(new_backend, tmp_path_factory):
    # It starts from nothing, since tests look at what each of its processes has loaded.
    with new_backend(tmp_path_factory.mktemp("server")) as env, serving(env, fresh=True) as running:
        yield running


@pytest.fixture(scope="session")
def source(server, shape_sets):
    return server.client.upload(shape_sets / "source", "source").id


@pytest.fixture(scope="session")
def target(server, shape_sets):
    return server.client.upload(shape_sets / "target", "target").id


@pytest.fixture(scope="session")
def unlabelled(server, shape_sets):
    return server.client.upload(shape_sets / "unlabelled", "unlabelled").id


@pytest.fixture(scope="session")
def baseline(server, source):
    return server.client.run("train", dataset=source, **QUICK).checkpoint


@pytest.fixture
def backend_env(new_backend, tmp_path):
    with new_backend(tmp_path) as env:
        yield env


@pytest.fixture
def backend(new_backend, tmp_path):
    with new_backend(tmp_path / "home") as env:
        settings = settings_from(env, allowed_folder=tmp_path / "data" / "{project}")
        with connect(settings, worker_here=False) as connected:
            yield connected
