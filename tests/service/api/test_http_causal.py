from harness import detail_of, l3_json, write_shapes

SETTINGS = {"steps": 400, "mechanism_steps": 400}


def test_set_a_cause_and_get_its_effects(server, baseline, tmp_path):
    folder = write_shapes(tmp_path / "scenes", 120, seed=1, masks=False)
    header, *rows = (folder / "metadata.csv").read_text().splitlines()
    rows = [f"{row},{int(row.split(',')[2]) ** 4 + int(row.split(',')[3])}" for row in rows]
    (folder / "metadata.csv").write_text("\n".join([f"{header},reach", *rows]))
    dataset = server.client.upload(folder).id
    job = server.client.run(
        "train", task="causal", method="source-only", dataset=dataset, settings=SETTINGS
    )
    graph = server.client.checkpoint(job.checkpoint).manifest["graph"]
    assert graph == [["x", "reach"], ["y", "reach"]]

    image, do = folder / "images" / "000.png", {"x": 2, "y": 1}
    (answer,) = server.client.predict(job.checkpoint, [image], do)
    assert answer["intervened"] == {**answer["factors"], **do, "reach": 17}

    batch = server.client.run("predict", checkpoint=job.checkpoint, dataset=dataset, do=do)
    in_job = server.http.get(f"/v1/jobs/{batch.id}/files/predictions.json").json()
    server.client.download_checkpoint(job.checkpoint, tmp_path / "file")
    alone = l3_json("predict", tmp_path / "file", image, "--do", "x=2", "--do", "y=1")
    for other in (in_job, alone):
        assert other["predictions"][0]["intervened"] == answer["intervened"]

    for checkpoint, query, named in [
        (job.checkpoint, "x", "FACTOR=VALUE"),
        (job.checkpoint, "x=3", "from 0 to 2"),
        (job.checkpoint, "z=1", "'z'"),
        (baseline, "x=1", "`causal`"),
    ]:
        url = f"/v1/checkpoints/{checkpoint}/predict"
        assert named in detail_of(server.http.post(url, params={"do": query}), 422)
