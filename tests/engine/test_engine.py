import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import write_shapes
from PIL import Image
from safetensors.torch import load_file, save_file

import l3
from l3 import engine
from l3.core.hashes import weights_digest
from l3.data.dataset import Dataset
from l3.errors import InvalidCheckpoint, InvalidDataset, InvalidSettings
from l3.report.decoders import with_decoders
from l3.report.outputs import experiment_drawings
from l3.workspace import Workspace


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return Dataset.scan(write_shapes(tmp_path_factory.mktemp("source"), 200, seed=1))


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """A camera that is dim, and mixes its colours."""
    folder = write_shapes(tmp_path_factory.mktemp("target"), 200, seed=2)
    for file in (folder / "images").iterdir():
        pixels = np.asarray(Image.open(file)) @ (0.2 * np.eye(3) + 0.05) + [120, 0, 20]
        Image.fromarray(pixels.astype(np.uint8)).save(file)
    return Dataset.scan(folder)


@pytest.fixture(scope="module")
def trained(source):
    return l3.train(source, "disentangle", "l3", {"steps": 500})


def probe(checkpoint, dataset):
    return next(s for s in l3.evaluate(checkpoint, dataset) if s.name == "probe")


def weights(checkpoint):
    return weights_digest(checkpoint.model.state_dict())


def test_adaptation_restores_what_the_latents_mean(trained, source, target):
    before = weights(trained)
    adapted = l3.adapt(trained, target)
    assert probe(trained, source).value > 0.95
    assert probe(trained, target).value < 0.8
    assert probe(adapted, target).value > 0.95
    assert adapted.manifest.shift.before > 0.5 > 0.2 > adapted.manifest.shift.after
    assert weights(trained) == before == adapted.manifest.parent


def test_adapting_to_the_source_or_back_to_it_does_no_harm(trained, source, target):
    home = l3.adapt(trained, source)
    assert probe(home, source).value > 0.95
    assert weights(l3.adapt(l3.adapt(trained, target), source)) == weights(home)


@pytest.mark.parametrize(("colours", "others"), [("0", 0), ("01", 0), ("0", 25)])
def test_a_target_with_few_of_the_colours_is_not_stretched_over_all(
    trained, tmp_path, colours, others
):
    folder = write_shapes(tmp_path, 200, seed=4)
    header, *rows = (folder / "metadata.csv").read_text().splitlines()
    kept = [row for n, row in enumerate(rows) if row.split(",")[1] in colours or n < others]
    for row in set(rows) - set(kept):
        for kind in ("images", "masks"):
            (folder / kind / Path(row.split(",")[0]).name).unlink()
    (folder / "metadata.csv").write_text("\n".join([header, *kept]))
    narrow = Dataset.scan(folder)
    assert probe(l3.adapt(trained, narrow), narrow).value > 0.95


def test_the_backdrop_stays_when_no_varying_colour_could_move(trained, tmp_path):
    folder = write_shapes(tmp_path, 60, seed=4, ground=45)
    for file in (folder / "images").iterdir():
        pixels = np.array(Image.open(file))
        pixels[pixels.max(2) == 250] = [250, 40, 40]
        Image.fromarray(pixels).save(file)
    assert not l3.adapt(trained, Dataset.scan(folder)).model.reader.look_offsets.any()


def test_frames_of_one_pose_change_nothing(trained, target, tmp_path):
    folder = write_shapes(tmp_path, 200, seed=2)
    for row in (folder / "metadata.csv").read_text().splitlines()[1:]:
        name = row.partition(",")[0]
        (folder / name).write_bytes((target.root / name).read_bytes())
        if not row.endswith(",1,1"):
            (folder / name).unlink()
            (folder / "masks" / Path(name).name).unlink()
    (folder / "metadata.csv").unlink()
    assert weights(l3.adapt(trained, Dataset.scan(folder))) == weights(trained)


def test_tuning_moves_the_encoder_and_leaves_the_decoder(source, target, monkeypatch):
    monkeypatch.setattr("l3.methods.roles.vae.FEWEST_DECODED", 10)  # The source counts as large.
    trained = l3.train(source, "disentangle", "l3", {"steps": 100})
    plain, tuned = (l3.adapt(trained, target, {"adapt_steps": n}).model for n in (0, 500))
    before, after = plain.state_dict(), tuned.state_dict()
    assert {name.split(".")[0] for name in before if not before[name].equal(after[name])} == {
        "encoder"
    }


def test_only_unseen_images_are_scored(trained, source, target):
    for checkpoint, dataset in ((trained, source), (l3.adapt(trained, target), target)):
        assert probe(checkpoint, dataset).samples == sum(s.held_out for s in dataset.samples)


def test_adaptation_depends_on_neither_labels_nor_names(trained, target, tmp_path):
    for kind in ("images", "masks"):
        (tmp_path / kind).mkdir()
        for file in (target.root / kind).iterdir():
            shutil.copy(file, tmp_path / kind / f"{999 - int(file.stem)}.png")
    assert weights(l3.adapt(trained, Dataset.scan(tmp_path))) == weights(l3.adapt(trained, target))


def test_a_seed_repeats(source):
    first, again, other = (
        weights(l3.train(source, "disentangle", "l3", {"steps": 5}, seed=s)) for s in (1, 1, 2)
    )
    assert first == again != other


def test_images_without_masks_work_unless_all_are_so(tmp_path, trained):
    folder = write_shapes(tmp_path, 30, seed=5)
    masks = sorted((folder / "masks").iterdir())
    for file in masks[::3]:
        Image.new("L", (32, 32)).save(file)
    dataset = Dataset.scan(folder)
    checkpoint = l3.train(dataset, "disentangle", "l3", {"steps": 9, "batch_size": 1})
    predictions = l3.Predictor(l3.adapt(checkpoint, dataset)).predict_dataset(dataset)
    assert np.isfinite([p["latents"] for p in predictions]).sum() == 30 * 12

    for file in masks:
        Image.new("L", (32, 32)).save(file)
    with pytest.raises(InvalidDataset, match="mask"):
        l3.adapt(trained, Dataset.scan(folder), {"preset": "own"})


def test_a_target_of_other_scenes_is_refused(trained, tmp_path):
    folder = write_shapes(tmp_path, 60, seed=5)
    for file in (folder / "masks").iterdir():
        Image.new("L", (32, 32), 1).save(file)
    with pytest.raises(InvalidDataset, match="of the 2 parts"):
        l3.adapt(trained, Dataset.scan(folder))


def test_a_handful_of_target_images_does_no_harm(trained, source, tmp_path):
    few = Dataset.scan(write_shapes(tmp_path, 5, seed=6))
    assert probe(l3.adapt(trained, few), source).value > 0.95


def test_a_handful_of_images_is_enough_to_undo_a_plain_shift(trained, tmp_path):
    few = Dataset.scan(write_shapes(tmp_path / "few", 9, seed=6, ground=200))
    many = Dataset.scan(write_shapes(tmp_path / "many", 60, seed=7, ground=200))
    assert probe(l3.adapt(trained, few), many).value > 0.9


def test_masks_for_only_a_sample_are_not_taken_for_all(tmp_path):
    folder = write_shapes(tmp_path, 30, seed=5)
    for file in sorted((folder / "masks").iterdir())[3:]:
        file.unlink()
    with pytest.raises(InvalidDataset, match="only 3 of its 30"):
        l3.train(Dataset.scan(folder), "disentangle", "l3")
    with pytest.raises(InvalidDataset, match="No part recurs"):
        l3.train(Dataset.scan(folder), "disentangle", "l3", {"preset": "own"})


def test_a_class_that_is_held_out_whole_is_still_learnt(tmp_path):
    for name in ("red", "green", "blue"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (32, 32), name).save(tmp_path / name / "only.png")
    dataset = Dataset.scan(tmp_path)
    assert any(sample.held_out for sample in dataset.samples)
    checkpoint = l3.train(dataset, "classify", "source-only", {"steps": 100})
    predictions = l3.Predictor(checkpoint).predict_dataset(dataset)
    assert [row["label"] for row in predictions] == ["blue", "green", "red"]


def test_python_takes_strings_for_paths_and_images_in_any_mode(source, tmp_path):
    workspace = Workspace(str(tmp_path / "cache"), "cpu")
    checkpoint = l3.train(source, "disentangle", "source-only", {"steps": 2}, workspace=workspace)
    checkpoint.save(str(tmp_path / "file"))
    predictor, image = l3.Predictor(engine.load(str(tmp_path / "file"))), source.image(0)
    assert predictor.predict([image.convert("RGBA")]) == predictor.predict([image])
    assert predictor.predict([]) == []


def test_dann_is_not_scored_on_the_target_images_that_it_saw(source, target):
    with pytest.raises(InvalidSettings, match="Give `target`"):
        l3.train(source, "disentangle", "dann")
    checkpoint = l3.train(source, "disentangle", "dann", {"steps": 2}, target=target)
    assert probe(checkpoint, target).samples == sum(s.held_out for s in target.samples)


def test_adda_takes_over_a_source_only_checkpoint(source, target, trained, tmp_path):
    baseline = l3.train(source, "disentangle", "source-only", {"steps": 2})
    with pytest.raises(InvalidSettings, match="Give `source`"):
        l3.adapt(baseline, target, method="adda")
    with pytest.raises(InvalidSettings, match="cannot be adapted with 'adda'"):
        l3.adapt(trained, target, method="adda", source=source)
    l3.adapt(baseline, target, {"adapt_steps": 2}, method="adda", source=source).save(
        tmp_path / "f"
    )
    assert engine.load(tmp_path / "f").manifest.method == "adda"


def test_adaptation_refuses_what_training_fixed(trained, target):
    with pytest.raises(InvalidSettings, match="'latents' was fixed"):
        l3.adapt(trained, target, {"latents": 5})


def test_a_saved_checkpoint_predicts_the_same(trained, target, tmp_path):
    adapted = l3.adapt(trained, target)
    adapted.save(tmp_path / "model.safetensors")
    loaded = engine.load(tmp_path / "model.safetensors")
    assert l3.Predictor(loaded).predict_dataset(target) == l3.Predictor(adapted).predict_dataset(
        target
    )


def test_files_that_are_no_checkpoint_are_named(trained, tmp_path):
    trained.save(tmp_path / "good")
    tensors, manifest = load_file(tmp_path / "good"), trained.manifest.model_dump(mode="json")
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:-9])
    torch.save(tensors, tmp_path / "pickled")
    save_file(tensors, tmp_path / "foreign")
    save_file({}, tmp_path / "hollow", {"l3": json.dumps(manifest)})
    save_file(tensors, tmp_path / "newer", {"l3": json.dumps(manifest | {"format_version": 99})})
    for name in ("cut", "pickled", "foreign", "hollow", "newer", "absent"):
        with pytest.raises(InvalidCheckpoint, match=name):
            engine.load(tmp_path / name)


def test_a_format_1_checkpoint_still_predicts_the_same(tmp_path):
    dataset = Dataset.scan(write_shapes(tmp_path, 3, seed=9, ground=90))
    checkpoint = engine.load(Path(__file__).with_name("format-1.safetensors"))
    predictions = l3.Predictor(checkpoint).predict_dataset(dataset)
    expected = json.loads(Path(__file__).with_name("format-1.json").read_bytes())
    for found, wanted in zip(predictions, expected, strict=True):
        assert found["latents"] == pytest.approx(wanted["latents"], abs=1e-4)
        assert found["factors"] == wanted["factors"]


def test_reconstructions_show_the_source_look_of_a_target_image(trained, source, target, tmp_path):
    adapted = l3.adapt(trained, target)
    trained, adapted = with_decoders(trained, adapted, source, target, Workspace())
    inputs = adapted.inputs(target, range(8), Workspace())
    clean = Dataset.scan(write_shapes(tmp_path / "clean", 8, seed=2))
    for row, painted in enumerate(adapted.model.reconstruct(inputs, Workspace())):
        wanted = np.asarray(clean.image(row).resize((64, 64), Image.Resampling.NEAREST)) / 255
        assert np.abs(painted.permute(1, 2, 0).numpy() - wanted).mean() < 0.02

    pairs = {"$l3_{$": (trained, adapted)}
    dict(experiment_drawings(pairs, source, target, [], Workspace()))["results.png"](tmp_path)
    picture = np.asarray(Image.open(tmp_path / "results.png").convert("RGB"), int)
    for strip in np.array_split(picture, 3):  # Images, masks and reconstructions.
        assert (np.ptp(strip, axis=2) > 100).mean() > 0.02
