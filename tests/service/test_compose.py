"""No Docker engine is needed: Compose's client reads the file, and its commands run as they are."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import QUICK, eventually, started, write_classes

from benchmarks.servers import free_port
from l3.client import Client, ServiceError

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "p", "REDIS_PASSWORD": "r", "L3_API_KEY": "a-test-key"}


def config(profile, secrets=SECRETS):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on the PATH")
    command = f"docker-compose --env-file /dev/null --profile {profile} config --format json"
    env = {"PATH": os.environ["PATH"], **secrets}
    return subprocess.run(command.split(), cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("missing", SECRETS)
def test_no_password_has_a_default(missing):
    done = config("cpu", {name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode
    assert missing in done.stderr


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_a_profile_is_whole_and_publishes_only_the_api(profile):
    services = json.loads(config(profile).stdout)["services"]
    own = {f"inference-{profile}", f"worker-{profile}"}
    assert services.keys() == {"postgres", "redis", "migrate", "api", *own}
    assert {name for name, s in services.items() if "healthcheck" not in s} == {"migrate"}
    assert {name for name, s in services.items() if "ports" in s} == {"api"}
    with_gpus = {name for name, s in services.items() if "nvidia" in str(s.get("deploy"))}
    assert with_gpus == (own if profile == "gpu" else set())


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_the_image_is_built_once_and_never_pulled(profile):
    services = json.loads(config(profile).stdout)["services"]
    own = {name: s for name, s in services.items() if s["image"] == "l3"}
    assert len(own) == 4
    assert [name for name, s in own.items() if "build" in s] == ["migrate"]
    assert {s["pull_policy"] for s in own.values()} == {"never"}
    assert all("migrate" in s["depends_on"] for name, s in own.items() if name != "migrate")


def test_its_commands_and_health_checks_run(backend_env, tmp_path):
    if "L3_DATABASE_URL" not in backend_env:
        pytest.skip("the file is for PostgreSQL and Redis")
    services = json.loads(config("cpu").stdout)["services"]
    api, inference = str(free_port()), str(free_port())
    local = {"0.0.0.0": "127.0.0.1", "//inference": "//127.0.0.1", "8000": api, "8001": inference}

    def here(text):
        for there, instead in local.items():
            text = text.replace(there, instead)
        return text

    def env_of(name):
        return {k: here(v) for k, v in services[name]["environment"].items()} | backend_env

    def succeeds(name, command):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = os.environ | env_of(name) | {"PATH": path, "no_proxy": "127.0.0.1"}
        return not subprocess.run([*map(here, command)], env=env, capture_output=True).returncode

    def is_healthy(name):
        return succeeds(name, services[name]["healthcheck"]["test"][1:])

    assert succeeds("migrate", services["migrate"]["command"])
    assert not any(map(is_healthy, ("api", "worker-cpu")))
    with ExitStack() as stack:
        running = {}
        for name in ("api", "inference-cpu", "worker-cpu"):
            command = map(here, services[name]["command"][1:])
            running[name] = stack.enter_context(
                started(*command, env=env_of(name), log=tmp_path / name)
            )
        for name, process in running.items():
            process.says("Ctrl-C stops it")
            eventually(lambda name=name: is_healthy(name))
        client = Client(f"http://127.0.0.1:{api}", "a-test-key", patience=0, use_proxies=False)
        folder = write_classes(tmp_path / "data", 12, seed=0)
        (folder / "metadata.csv").write_text(
            "file_name,x\n" + "".join(f"{n:03}.png,{n}\n" for n in range(12))
        )
        trained = client.run(
            "train", dataset=client.upload(folder).id, **QUICK | {"task": "regress"}
        )
        assert client.predict(trained.checkpoint, folder / "000.png")[0].values.keys() == {"x"}
        assert not running["api"].engine_processes()
        running["inference-cpu"].process.kill()
        with pytest.raises(ServiceError, match="inference server cannot be reached"):
            client.predict(trained.checkpoint, folder / "000.png")
