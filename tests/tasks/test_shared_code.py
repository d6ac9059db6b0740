import re
from pathlib import Path

from l3 import catalog

ROOT = Path(__file__).parents[2]


def test_only_tasks_and_the_catalog_name_a_task():
    names = "|".join(catalog.TASKS)
    named = re.compile(rf"""["'`]({names})["'`]|tasks\.({names})\b""")
    files = [file for part in ("l3", "api", "worker") for file in (ROOT / part).rglob("*.py")]
    naming = {file.relative_to(ROOT) for file in files if named.search(file.read_text())}
    assert {str(file) for file in naming if file.parts[:2] != ("l3", "tasks")} == {"l3/catalog.py"}
