import numpy as np
import pytest
from PIL import Image

from l3.data.dataset import Dataset
from l3.data.masks import Masks
from l3.masks.masker import Masker
from l3.scenes import write_scenes


@pytest.fixture(scope="session")
def arm(tmp_path_factory):
    """Gives a rendered dataset, and a function from a row and its masks to the object's IoU."""

    def render(look, count):
        folder = tmp_path_factory.mktemp("arm")
        write_scenes("arm", look, count, 7, folder)
        dataset = Dataset.scan(folder)

        def object_overlap(row, masks):
            name = dataset.samples[row].file_name.replace("images/", "true-masks/")
            held = np.array(Image.open(folder / name)) == 1
            planes = masks.coverage(64, 64) >= 0.5
            return max(((p & held).sum() / (p | held).sum() for p in planes), default=0)

        return dataset, object_overlap

    return render


class Bright:
    """Stands in for SAM: its one mask is the image's bright pixels."""

    batch_size = 2

    def __init__(self):
        self.seen = []

    def prepare(self, image):
        return np.asarray(image)

    def segment(self, images):
        self.seen += [image.tobytes() for image in images]
        return [Masks.encode(image.max(2)[None] > 128) for image in images]


@pytest.fixture
def bright(monkeypatch):
    stand_in, real = Bright(), Masker._segmenter.func
    chosen = property(lambda look: real(look) if look.spec.preset == "distilled" else stand_in)
    monkeypatch.setattr(Masker, "_segmenter", chosen)
    return stand_in
