"""An experiment's table and chart, for scores that a plug-in names."""

from matplotlib.figure import Figure

from l3.catalog import Task
from l3.data.values import read_values
from l3.report.charts import draw_scores
from l3.report.summary import Measured, Run, summarise

SCORES = {"angle_error": (2, 8), "psnr": (40, 30), "r2": (-0.1, -0.5)}
UNDECLARED = Task("plug:In", read_values, {})
LINES = summarise(
    UNDECLARED,
    [Run("a", "b", "l3", "final", name, *map(Measured, values)) for name, values in SCORES.items()],
)


def test_only_a_positive_score_that_rises_with_quality_is_normalised():
    assert [line.normalised.mean for line in LINES] == [None, 0.75, None]


def test_the_chart_shows_their_whole_bars_and_marks_an_error(monkeypatch, tmp_path):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.extend(figure.axes))
    draw_scores(UNDECLARED, LINES, tmp_path)
    assert [axes.get_xlabel() for axes in drawn] == ["angle_error (lower is better)", "psnr", "r2"]
    for axes, (_, value) in zip(drawn, SCORES.values(), strict=True):
        assert axes.get_xlim()[0] <= value <= axes.get_xlim()[1]
