import pytest
from harness import detail_of, l3, l3_json, write_regions

from benchmarks.coco_questions import write_questions


def test_photographs_go_through_training_adaptation_and_the_endpoint(server, real_data, tmp_path):
    """Far too few for a score."""
    client, question = server.client, "How many PEOPLE are there, please?"
    write_questions(real_data / "coco", tmp_path / "coco", photographs=16)
    source, target = (client.upload(tmp_path / "coco" / name) for name in ("source", "target"))
    assert source.labelled and source.questions > source.samples
    settings = {"steps": 20, "max_masks": 8}
    trained = client.run("train", task="vqa", method="l3", dataset=source.id, settings=settings)
    adapted = client.run("adapt", checkpoint=trained.checkpoint, dataset=target.id).checkpoint

    photograph = min((tmp_path / "coco" / "target").glob("*.jpg"))
    (answer,) = client.predict(adapted, [photograph], question=question)
    assert answer["answer"].isdecimal() and 0 < answer["confidence"] <= 1
    assert "please" in answer["unknown_words"]
    assert all(0 <= side <= 1 for region in answer["regions"] for side in region["box"])

    url, body = f"/v1/checkpoints/{adapted}/predict", photograph.read_bytes()
    for query, cause in [
        ({}, "Give `question`"),
        ({"question": ""}, "empty"),
        ({"question": "why " * 99}, "too long"),
    ]:
        assert cause in detail_of(server.http.post(url, params=query, content=body), 422)


def test_a_run_with_noise_on_features(server, tmp_path):
    for seed, name in enumerate(("source", "target")):
        write_regions(tmp_path / name, 40, seed=seed, shift=seed)
    out, question = tmp_path / "out", "How many red things?"
    arguments = ["--source", tmp_path / "source", "--target", tmp_path / "target", "--out", out]
    arguments += ["--noise", 300, "--set", "steps=5", "l3.steps=9"]
    run = l3_json("run", "--task", "vqa", *arguments, env={"L3_URL": server.url})
    rows = [row for row in run["metrics"] if (row["name"], row["domain"]) == ("accuracy", "target")]
    assert sorted((row["method"], str(row.get("condition"))) for row in rows) == [
        ("l3", "None"),
        ("l3", "{'noise': 300}"),
        ("l3", "{'stage': 'unadapted'}"),
        ("source-only", "None"),
        ("source-only", "{'noise': 300}"),
    ]
    assert len({row["samples"] for row in rows}) == 1
    assert "| l3, noise 300 | target |" in (out / "table.md").read_text()
    assert (out / "noise.png").exists()

    noisy = next(
        row for row in rows if row["method"] == "l3" and "noise" in row.get("condition", {})
    )
    again = l3_json("evaluate", noisy["checkpoint"], tmp_path / "target", "--noise", 300)
    assert again["metrics"][0]["value"] == noisy["value"]

    file, features = out / "checkpoints/l3-seed0-adapted.safetensors", tmp_path / "target/000.npz"
    (local,) = l3_json("predict", file, features, "--question", question)["predictions"]
    served = next(
        checkpoint
        for checkpoint in reversed(server.listed("checkpoints", method="l3"))
        if checkpoint["parent"] and not checkpoint["manifest"]["noise"]
    )
    assert served["manifest"]["settings"]["steps"] == 9
    (answer,) = server.client.predict(served["id"], [features], question=question)
    assert answer["answer"] == local["answer"]
    assert answer["confidence"] == pytest.approx(local["confidence"], abs=1e-5)
    assert "empty" in l3("predict", file, features, "--question", "?").stderr
