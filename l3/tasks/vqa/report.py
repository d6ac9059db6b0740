"""This draws questions about a target's images, with each method's answer and its regions."""

import textwrap
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from l3.data.drawing import thumbnail
from l3.tasks.results import Experiment, shown_rows


def draw_answers(experiment: Experiment, folder: Path) -> list[str]:
    """Draw answers.png. An image with no question of its own is asked one of the source's."""
    source, target, workspace = experiment.source, experiment.target, experiment.workspace
    if source.index.feature_width:
        return []
    checkpoints = experiment.final
    rows = shown_rows(target)
    own = {question.image: question for question in target.questions or ()}
    asked = [own.get(int(target.index.content[row])) for row in rows]
    texts = [(q or other).text for q, other in zip(asked, cycle(source.questions or ()))]
    figure = Figure(figsize=(2.3 * len(rows), 2.4 * len(checkpoints) + 0.7), layout="constrained")
    panels = figure.subplots(len(checkpoints), len(rows), squeeze=False)
    for axes, text, question in zip(panels[0], texts, asked, strict=True):
        truth = f" ({question.answers[0]})" if question else ""
        axes.set_title(textwrap.fill(text[:90] + truth, 28), fontsize=9, parse_math=False)
    for panel, (method, checkpoint) in zip(panels, checkpoints.items(), strict=True):
        panel[0].set_ylabel(method)
        inputs = checkpoint.inputs(target, rows, workspace)
        inputs = replace(inputs, questions=list(enumerate(texts)))
        outputs = checkpoint.on(workspace.device).model.predict(inputs, workspace)
        for axes, row, answer in zip(panel, rows, checkpoint.task.describe(outputs), strict=True):
            image = thumbnail(target.image(row))
            axes.imshow(image, extent=(0, 1, 1, 0), aspect=image.height / image.width)
            axes.set(xticks=[], yticks=[])
            label = f"{answer['answer'][:24]} ({answer['confidence']:.2f})"
            axes.set_xlabel(label, parse_math=False)
            for region in answer["regions"]:
                if region["box"]:
                    left, top, right, bottom = region["box"]
                    style = {"color": "white", "alpha": min(1, region["weight"] ** 0.5)}
                    axes.add_patch(
                        Rectangle((left, top), right - left, bottom - top, fill=False, **style)
                    )
    figure.savefig(folder / "answers.png", dpi=110)
    return ["answers.png"]
