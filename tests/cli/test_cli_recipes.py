import json
from pathlib import Path

import pytest
from harness import l3, l3_json

from l3.cli.recipes import read_recipe
from l3.errors import InvalidSettings
from l3.service.jobs.checks import experiment_variants

RECIPE = """
task = "disentangle"
methods = ["dann", "adda"]
directions = [{source = "source", target = "target"}, {source = "target", target = "source"}]
settings = {steps = 2, adapt_steps = 2}
"""
SHIPPED = sorted(Path(__file__).parents[2].glob("recipes/*.toml"))


def test_a_recipe_runs_both_directions_into_one_table(shape_sets, tmp_path):
    (tmp_path / "recipe.toml").write_text(f"\ufeff{RECIPE}", newline="\r\n")
    document = l3_json("experiment", "recipe.toml", "--data", shape_sets, cwd=tmp_path)
    table = json.loads((tmp_path / "l3-run" / "table.json").read_text())["table"]
    probes = [row for row in table if (row["name"], row["stage"]) == ("probe", "final")]
    assert [(row["target"], row["method"]) for row in probes] == [
        (target, method)
        for target in ("target", "source")
        for method in ("source-only", "dann", "adda")
    ]
    assert all(row["normalised"]["mean"] > 0 for row in probes)
    assert len(set(document["checkpoints"])) == 8
    assert len(document["files"]) == 6
    assert all((tmp_path / file).is_file() for file in document["checkpoints"] + document["files"])


@pytest.mark.parametrize(
    ("text", "named"),
    [("task = ", "not TOML"), (f"{RECIPE}sedes = [1]", "sedes"), ('task = "causal"', "directions")],
)
def test_bad_recipes_are_explained(tmp_path, text, named):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InvalidSettings, match=named):
        read_recipe(tmp_path / "recipe.toml")


def test_a_missing_dataset_is_named(tmp_path):
    (tmp_path / "recipe.toml").write_text(RECIPE)
    assert "no file or folder at source" in l3("experiment", "recipe.toml", cwd=tmp_path).stderr


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_recipes_name_known_methods_and_settings(path):
    assert len(experiment_variants(read_recipe(path))) > 1
