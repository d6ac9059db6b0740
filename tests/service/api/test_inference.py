import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ENDLESS, QUICK, detail_of, eventually, serving

import l3
from l3.errors import InvalidImage
from l3.service.settings import ServiceSettings
from l3_api.inference import Inference


def test_waiting_requests_go_as_one_batch_and_a_bad_image_fails_alone(shape_sets, tmp_path):
    dataset = l3.Dataset.scan(shape_sets / "source")
    trained = l3.train(dataset, "regress", "source-only", {"steps": 2})
    trained.save(tmp_path / "c")
    requests = [
        [(s.file_name, (dataset.root / s.file_name).read_bytes())] for s in dataset.samples
    ][:6]
    requests[3] = [("bad.png", b"no image")]
    inference, sizes = Inference(ServiceSettings(), None), []
    ask = inference._ask
    inference._ask = lambda batch: sizes.append(len(batch)) or ask(batch)

    async def all_at_once():
        asked = (inference.predict(tmp_path / "c", files, {"explain": False}) for files in requests)
        return await asyncio.gather(*asked, return_exceptions=True)

    try:
        answers = asyncio.run(all_at_once())
    finally:
        inference.stop()
    assert len(sizes) <= 2
    assert isinstance(answers.pop(3), InvalidImage)
    wanted = {row["file_name"]: row for row in l3.Predictor(trained).predict_dataset(dataset)}
    assert [row["file_name"] for (row,) in answers] == [
        f"images/00{n}.png" for n in (0, 1, 2, 4, 5)
    ]
    for (row,) in answers:
        assert row["values"] == pytest.approx(wanted[row["file_name"]]["values"], abs=1e-5)


def test_it_answers_beside_training_and_says_429_when_full(shape_sets, tmp_path):
    image = (shape_sets / "source/images/000.png").read_bytes()
    with serving({"L3_HOME": str(tmp_path), "L3_INFERENCE_QUEUE": "2"}) as server:
        dataset = server.client.upload(shape_sets / "source").id
        path = f"/v1/checkpoints/{server.client.run('train', dataset=dataset, **QUICK).id}/predict"
        server.http.post(path, content=image).raise_for_status()
        (process,) = server.started.engine_processes()
        server.training(endless := server.client.submit("train", dataset=dataset, **ENDLESS).id)
        process.suspend()
        with ThreadPoolExecutor(2) as pool:
            held = [pool.submit(server.http.post, path, content=image) for _ in range(2)]
            eventually(lambda: "l3_inference_requests 2.0" in server.http.get("/metrics").text)
            refused = server.http.post(path, content=image)
            process.resume()
        assert "queue is full" in detail_of(refused, 429)
        assert [answer.result().status_code for answer in held] == [200, 200]
        assert server.client.job(endless).status == "running"
