import pytest
from harness import ENDLESS, QUICK, detail_of, eventually, zipped


def finished_import(server, body):
    id = server.http.post("/v1/datasets", content=body).raise_for_status().json()["id"]
    eventually(lambda: server.client.dataset(id).status != "importing")
    return server.client.dataset(id)


@pytest.fixture
def png(shape_sets):
    return (shape_sets / "source" / "images" / "000.png").read_bytes()


def test_an_upload_is_described_and_its_archive_is_not_kept(server, source):
    dataset = server.client.dataset(source)
    assert (dataset.samples, dataset.labelled, dataset.has_own_masks) == (48, True, True)
    assert sorted(dataset.columns) == ["colour", "x", "y"]
    assert dataset.created_at.utcoffset().total_seconds() == 0
    eventually(lambda: not [path for path in server.stored_files() if path.name == "upload"])


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda png: zipped({"a.png": png, "cut.png": png[:60]}), "cut.png"),
        (lambda png: zipped({"../outside.png": png}), "../outside.png"),
        (lambda png: zipped({}), "empty"),
        (lambda png: png, "not a zip, tar"),
    ],
)
def test_a_bad_archive_fails_by_name_and_leaves_no_files(server, png, make, named):
    dataset = finished_import(server, make(png))
    assert dataset.status == "failed"
    assert named in dataset.error
    eventually(lambda: not [path for path in server.stored_files() if dataset.id in path.parts])
    job = server.http.post("/v1/jobs", json={"kind": "train", "dataset": dataset.id, **QUICK})
    assert named in detail_of(job, 409)


def test_an_empty_body_or_a_form_is_refused_with_nothing_stored(server, png):
    before = server.listed("datasets"), server.stored_files()
    assert "empty" in detail_of(server.http.post("/v1/datasets"), 422)
    form = server.http.post("/v1/datasets", files={"file": zipped({"a.png": png})})
    assert "--data-binary" in detail_of(form, 422)
    assert (server.listed("datasets"), server.stored_files()) == before


def test_a_name_stays_text(server, shape_sets):
    name = "../é'; DROP TABLE jobs; -- %_"
    dataset = server.client.upload(shape_sets / "unlabelled", name)
    assert [row["id"] for row in server.listed("datasets", name=name)] == [dataset.id]
    assert "name" in detail_of(server.http.post("/v1/datasets?name=a%00b", content=b"x"), 422)


def test_pages_cover_a_collection_once(server, source, target, unlabelled):
    seen, after = [], ""
    while after is not None:
        page = server.http.get("/v1/datasets", params={"limit": 2, "after": after}).json()
        assert 1 <= len(page["items"]) <= 2
        seen, after = seen + page["items"], page["next"]
    assert seen == server.listed("datasets")
    assert {source, target, unlabelled} <= {row["id"] for row in seen}


def test_a_dataset_in_use_is_kept_and_uploads_do_not_wait_for_training(server, shape_sets):
    client = server.client
    dataset = client.upload(shape_sets / "source").id
    job = client.submit("train", dataset=dataset, **ENDLESS).id
    try:
        server.training(job)
        assert job in detail_of(server.http.delete(f"/v1/datasets/{dataset}"), 409)
        assert client.upload(shape_sets / "unlabelled").status == "ready"
    finally:
        client.cancel(job)
    client.delete_dataset(dataset)
    assert dataset in detail_of(server.http.get(f"/v1/datasets/{dataset}"), 404)


def test_metrics_outlive_their_dataset(server, baseline, shape_sets):
    dataset = server.client.upload(shape_sets / "target").id
    job = server.client.run("evaluate", checkpoint=baseline, dataset=dataset)
    server.client.delete_dataset(dataset)
    assert {metric.domain for metric in job.metrics} == {"target"}
    assert list(server.client.metrics(target=dataset, limit=2)) == job.metrics


@pytest.mark.parametrize("collection", ["datasets", "jobs", "checkpoints"])
@pytest.mark.parametrize("id", ["0" * 24, "a%00b"])
def test_an_unknown_id_is_not_found(server, collection, id):
    assert collection in detail_of(server.http.get(f"/v1/{collection}/{id}"), 404)
