import httpx
import pytest
from harness import contents, detail_of, serving, write_shapes


@pytest.fixture(scope="module")
def allowed(tmp_path_factory):
    return tmp_path_factory.mktemp("allowed")


@pytest.fixture(scope="module")
def locked(tmp_path_factory, allowed):
    env = {
        "L3_HOME": str(tmp_path_factory.mktemp("locked")),
        "L3_API_KEY": "a-test-key",
        "L3_MAX_UPLOAD_BYTES": "1000",
        "L3_ALLOWED_FOLDER": str(allowed),
    }
    with serving(env, "--no-worker") as server:
        yield server


def test_health_and_the_schema(server):
    assert server.http.get("/healthz").json() == server.http.get("/readyz").json()
    assert server.http.get("/readyz").status_code == 200
    assert "/v1/jobs/{id}/events" in server.http.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example:8000"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_without_a_key_other_sites_are_refused(server, headers):
    assert "refused" in detail_of(server.http.post("/v1/datasets", headers=headers), 403)


def test_the_servers_own_origin_is_accepted(server):
    assert server.http.get("/v1/jobs", headers={"Origin": server.url}).status_code == 200


def test_by_default_no_folder_is_read_in_place(server, shape_sets):
    response = server.http.post("/v1/datasets/folders", json={"path": str(shape_sets / "source")})
    assert "L3_ALLOWED_FOLDER" in detail_of(response, 403)


@pytest.mark.parametrize("given", [None, "Bearer wrong", "Basic a-test-key", b"Bearer \xe9"])
def test_a_key_is_checked_whenever_it_is_set(locked, given):
    with httpx.Client(base_url=locked.url, trust_env=False) as http:
        headers = {"Authorization": given} if given else {}
        assert "Bearer" in detail_of(http.post("/v1/datasets", headers=headers), 401)
        assert http.get("/healthz").status_code == 200
    assert locked.http.get("/v1/jobs").status_code == 200


@pytest.mark.parametrize("declared", [True, False])
def test_an_upload_past_the_limit_stores_nothing(locked, declared):
    before = locked.stored_files()
    body = bytes(1001) if declared else iter([bytes(600), bytes(600)])
    assert "1,000 bytes" in detail_of(locked.http.post("/v1/datasets", content=body), 413)
    assert locked.stored_files() == before


def test_only_the_allowed_folder_is_read_and_it_is_never_changed(locked, allowed, shape_sets):
    folder = write_shapes(allowed / "mine", 3, seed=1)
    before = contents(folder)
    locked.client.delete_dataset(locked.client.add_folder(folder).id)
    assert contents(folder) == before

    (allowed / "link").symlink_to(shape_sets / "source")
    for outside in (allowed / "link", allowed / "mine" / ".." / "..", f"{allowed}-beside"):
        response = locked.http.post("/v1/datasets/folders", json={"path": str(outside)})
        assert "outside" in detail_of(response, 403)
