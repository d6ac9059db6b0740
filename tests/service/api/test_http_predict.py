import base64

import pytest
from harness import QUICK, detail_of, eventually, has_ended


@pytest.fixture
def images(shape_sets):
    return sorted((shape_sets / "unlabelled" / "images").iterdir())


@pytest.fixture
def post(server, baseline):
    return lambda **request: server.http.post(f"/v1/checkpoints/{baseline}/predict", **request)


def test_latents_are_decoded_only_by_a_checkpoint_that_keeps_its_decoder(server, source, baseline):
    def decoded(checkpoint):
        return server.http.post(f"/v1/checkpoints/{checkpoint}/decode", json={"latents": [0] * 10})

    assert "keep_decoder=true" in detail_of(decoded(baseline), 422)
    asked = QUICK | {"settings": QUICK["settings"] | {"keep_decoder": True}}
    kept = server.client.run("train", dataset=source, **asked).checkpoint
    assert base64.b64decode(decoded(kept).json()["image"]).startswith(b"\x89PNG")


def test_every_kind_of_body_and_a_job_agree(server, baseline, unlabelled, images, post):
    job = server.client.run("predict", checkpoint=baseline, dataset=unlabelled)
    expected = server.http.get(f"/v1/jobs/{job.id}/files/predictions.json").json()["predictions"]
    assert [row["file_name"] for row in expected] == [f"images/{image.name}" for image in images]

    encoded = [{"data": base64.b64encode(image.read_bytes()).decode()} for image in images]
    for answer in (
        [post(content=image.read_bytes()).json()["predictions"][0] for image in images],
        post(json={"images": encoded}).json()["predictions"],
        server.client.predict(baseline, images),
    ):
        for row, wanted in zip(answer, expected, strict=True):
            assert row["latents"] == pytest.approx(wanted["latents"], abs=1e-5)


def test_a_job_writes_the_format_that_is_asked(server, baseline, unlabelled, images, post):
    job = server.client.run("predict", checkpoint=baseline, dataset=unlabelled, format="csv")
    header, *rows = server.http.get(f"/v1/jobs/{job.id}/files/predictions.csv").text.splitlines()
    assert header.startswith("file_name,latents.0,")
    assert len(rows) == len(images)
    refused = post(content=images[0].read_bytes(), params={"top": 2})
    assert "Leave `top` out" in detail_of(refused, 422)


def test_a_last_batch_of_one_keeps_its_place(server, baseline, shape_sets):
    images = sorted((shape_sets / "source" / "images").iterdir())[:33]
    answer = server.client.predict(baseline, images)
    assert [row["file_name"] for row in answer] == [image.name for image in images]


def test_bad_bodies_are_refused_by_name(images, post):
    good = images[0].read_bytes()
    form = [("a", ("good.png", good)), ("a", ("notes.png", b"text"))]
    assert "notes.png" in detail_of(post(files=form), 422)
    assert "image" in detail_of(post(content=b""), 422)
    assert "images" in detail_of(post(json={"images": []}), 422)
    assert "images.0.data" in detail_of(post(json={"images": [{"data": "?!"}]}), 422)
    assert "256" in detail_of(post(files=form[:1] * 257), 400)
    assert "question" in detail_of(post(content=good, params={"question": "Why?"}), 422)
    assert post(content=good).status_code == 200


def test_inference_is_one_process_that_is_replaced_if_it_dies(server, images, post):
    first = post(content=images[0].read_bytes()).json()
    (process,) = server.started.engine_processes()
    assert post(content=images[0].read_bytes()).json() == first
    assert server.started.engine_processes() == [process]
    process.kill()
    eventually(lambda: has_ended(process) and not process.is_running())
    assert post(content=images[0].read_bytes()).json() == first


def test_the_api_process_never_loads_torch(server, images, post):
    def has_torch(process):
        return any("libtorch" in mapping.path for mapping in process.memory_maps())

    post(content=images[0].read_bytes()).raise_for_status()
    (inference,) = server.started.engine_processes()
    assert has_torch(inference)
    assert not has_torch(inference.parent().parent())
