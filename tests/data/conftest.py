import itertools

import pytest
from PIL import Image


@pytest.fixture
def write(tmp_path):
    """Writes a folder. A name alone is a new 8x6 image; a dict gives text, bytes or pictures."""
    folders, colours = itertools.count(), itertools.count(1)

    def write(*entries):
        root = tmp_path / f"folder-{next(folders)}"
        root.mkdir()
        for entry in entries:
            files = entry if isinstance(entry, dict) else {entry: next(colours)}
            for name, content in files.items():
                path = root / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, int):
                    colour = (content % 256, content // 256, 7)
                    Image.new("RGB", (8, 6), colour).save(path, "PNG")
                elif isinstance(content, Image.Image):
                    content.save(path)
                else:
                    path.write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return write
