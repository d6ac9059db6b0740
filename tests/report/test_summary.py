import csv
import json

import pytest

from l3.cli.output import print_scores
from l3.report.charts import draw_scores
from l3.report.summary import Measured, Run, summarise, write_summary
from l3.tasks.causal import CAUSAL
from l3.tasks.causal.report import draw_edges

NAME = "=cmd|<b>$x_{$\n*a*"


def lines():
    scores = [("dci", 0.5, 0.5), ("dci", 0.8, 0.4), ("shd", 2, 2), ("mig", 0, 0.1)]
    return summarise(
        CAUSAL,
        [Run(NAME, "real", "l3", "final", n, Measured(a), Measured(b)) for n, a, b in scores],
    )


def test_scores_are_normalised_seed_by_seed():
    dci, shd, mig = lines()
    assert (dci.seeds, dci.on_source.mean, dci.on_target.mean) == pytest.approx((2, 0.65, 0.45))
    assert (dci.normalised.mean, dci.normalised.deviation) == pytest.approx((0.75, 0.125**0.5))
    assert shd.normalised.mean is mig.normalised.mean is shd.on_target.deviation is None


def test_a_name_stays_text_in_every_form(tmp_path):
    write_summary(CAUSAL, lines(), tmp_path)
    assert json.loads((tmp_path / "table.json").read_text())["table"][0]["source"] == NAME
    with (tmp_path / "table.csv").open(newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["source"], row["normalised_mean"]) == (f"'{NAME}", "0.75")
    markdown = (tmp_path / "table.md").read_text()
    assert markdown.startswith(r"## =cmd\|\<b\>\$x\_{\$ \*a\* → real")
    assert "| l3 | normalised | 0.750 ± 0.354 |  |  |" in markdown

    draw_scores(CAUSAL, lines(), tmp_path)
    draw_edges([NAME, "b"], {"l3": [[NAME, "b"]]}, [["b", NAME]], tmp_path / "graph.png")
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_the_printed_sample_count_is_not_a_breakdowns(capsys):
    row = {"method": "l3", "domain": "target", "value": 0.5, "interval": None}
    scores = {"accuracy": 900, "accuracy/how many": 20}
    print_scores("vqa", [row | {"name": name, "samples": count} for name, count in scores.items()])
    assert capsys.readouterr().out.split()[-1] == "900"
