import io
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from harness import write_dials
from PIL import Image, ImageOps

import l3
from l3.data.images import examine, read_image, reduced
from l3.errors import InvalidImage
from l3.masks.inputs import inputs_of
from l3.methods.rows import frames
from l3.nets.pipeline import FrozenNetwork, in_batches, prefetched

CPU = torch.device("cpu")


def test_prefetching_keeps_the_order_and_stays_only_a_little_ahead():
    started = []
    made = prefetched(lambda item: started.append(item) or -item, range(1000), threads=2)
    assert [next(made) for _ in range(3)] == [0, -1, -2]
    made.close()
    assert len(started) <= 3 + 8


def test_a_batch_halves_until_it_fits_and_loses_nothing():
    owner, sizes = SimpleNamespace(batch_size=16), []

    def run(batch):
        if len(batch) > 5:
            raise torch.OutOfMemoryError
        sizes.append(len(batch))
        return batch

    assert list(in_batches(run, range(22), owner)) == list(range(22))
    assert (sizes, owner.batch_size) == ([4, 4, 4, 4, 4, 2], 4)


def test_one_image_that_does_not_fit_is_an_error():
    def run(batch):
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        list(in_batches(run, range(3), SimpleNamespace(batch_size=2)))


def test_each_core_runs_its_own_images_on_one_thread():
    before, both = torch.get_num_threads(), threading.Barrier(2, timeout=60)

    def run(batch):
        both.wait()
        return torch.tensor([[int(batch.max()), torch.get_num_threads()]])

    torch.set_num_threads(2)
    try:
        network = FrozenNetwork(run, CPU, (1, 1))
        rows = list(network.map(lambda n: np.full((1, 1, 3), n, np.uint8), range(6)))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert [row.tolist() for row in rows] == [[n, 1] for n in range(6)]


def test_a_prefetch_that_was_left_unfinished_does_not_slow_new_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        made = prefetched(lambda _: torch.get_num_threads(), range(100), threads=1)
        assert next(made) == 1
        with ThreadPoolExecutor(1) as other:
            assert other.submit(torch.get_num_threads).result() == 2
        made.close()
    finally:
        torch.set_num_threads(before)


def large_jpeg(mode="RGB", orientation=1):
    coarse = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((1603, 1201), Image.Resampling.BICUBIC).convert(mode)
    (exif := Image.Exif())[0x0112] = orientation
    image.save(file := io.BytesIO(), "JPEG", quality=95, exif=exif)
    return file.getvalue()


@pytest.mark.parametrize(("mode", "orientation"), [("RGB", 1), ("RGB", 6), ("L", 3), ("CMYK", 8)])
def test_a_large_jpeg_is_decoded_small_as_its_whole_would_be_reduced(mode, orientation):
    data = large_jpeg(mode, orientation)
    whole, small = read_image(data, "a.jpg"), read_image(data, "a.jpg", least=160)
    assert (small.mode, small.size) == ("RGB", reduced(whole, 160).size)
    assert max(small.size) == 401
    assert np.abs(np.array(small, int) - reduced(whole, 160)).mean() < 2
    assert examine(data, "a.jpg").size == whole.size


def test_a_large_jpeg_that_is_cut_short_is_still_refused():
    with pytest.raises(InvalidImage, match="damaged"):
        examine(large_jpeg()[:-5000], "a.jpg")


def test_frames_show_the_images_that_a_method_put_in_place_of_the_files(tmp_path):
    (file := tmp_path / "a.jpg").write_bytes(large_jpeg())
    inputs = inputs_of(l3.Dataset.of_images([file]), [0], None).part(0, 1)
    mirrored = replace(inputs, image=lambda index: ImageOps.mirror(inputs.image(index)))
    (plain,), (changed,) = (frames(own, 16, l3.Workspace(device=CPU)) for own in (inputs, mirrored))
    assert (changed.int() - plain.flip(1)).abs().max() <= 4


def test_a_checkpoint_of_format_1_still_resizes_a_large_image_from_its_full_size(tmp_path):
    (file := tmp_path / "a.jpg").write_bytes(large_jpeg())
    source = write_dials(tmp_path / "source", 12, seed=0)
    trained = l3.train(source, "regress", "source-only", {"steps": 1})
    frame = Image.open(file).resize((trained.manifest.input_size,) * 2, Image.Resampling.BILINEAR)
    wanted = l3.predict(trained, frame)[0]["values"]
    assert l3.predict(trained, file)[0]["values"] != wanted
    trained.manifest.format_version = 1
    assert l3.predict(trained, file)[0]["values"] == wanted
