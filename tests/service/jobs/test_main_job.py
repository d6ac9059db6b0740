import pytest
from harness import l3_json, write_shapes


def test_upload_train_delete_source_adapt_download_and_predict_with_real_sam(server, tmp_path):
    client = server.client
    write_shapes(tmp_path / "source", 16, seed=11, masks=False)
    write_shapes(tmp_path / "target", 16, seed=12, ground=200, masks=False, labels=False)

    source = client.upload(tmp_path / "source")
    settings = {"steps": 20}
    trained = client.run(
        "train", task="disentangle", method="l3", dataset=source.id, settings=settings
    ).checkpoint
    client.delete_dataset(source.id)
    assert [path.name for path in server.stored_files() if source.id in path.parts] == ["digests"]

    target = client.upload(tmp_path / "target")
    assert not target.labelled
    adapted = client.run("adapt", checkpoint=trained, dataset=target.id).checkpoint
    checkpoint = client.checkpoint(adapted)
    assert (checkpoint.parent, checkpoint.target) == (trained, target.id)
    assert checkpoint.manifest["segmenter"]["model"].startswith("sam")

    file = tmp_path / "adapted.safetensors"
    client.download_checkpoint(adapted, file)
    images = sorted((tmp_path / "target" / "images").iterdir())[:2]
    served = client.predict(adapted, images)
    local = l3_json("predict", file, *images)["predictions"]

    assert len(served) == len(local) == 2
    for over_http, from_file in zip(served, local, strict=True):
        assert from_file["latents"] == pytest.approx(over_http["latents"], abs=1e-5)
        assert from_file["factors"] == over_http["factors"]
    assert served[0]["latents"] != pytest.approx(served[1]["latents"], abs=1e-5)
    before = client.predict(trained, images[:1])[0]["latents"]
    assert before != pytest.approx(served[0]["latents"], abs=1e-5)
