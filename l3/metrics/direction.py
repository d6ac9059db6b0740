"""This tells from a score's name whether higher or lower is better. It imports no torch."""

import re
from typing import Literal

Direction = Literal["higher", "lower"]

_WORDS: dict[Direction, str] = {
    "higher": r"acc|accuracy|probe|f1|precision|recall|m?iou|dice|auc|auroc|r2|psnr|ssim",
    "lower": r"err|errors?|loss|distance|n?mae|n?r?mse|mape|nll|shd",
}


def direction_of(score: str) -> Direction | None:
    """Return None for a name that says neither, or both. What follows a slash is a column."""
    name = score.partition("/")[0].lower()
    words = re.split(r"[\W_]+", name)
    found = [way for way, known in _WORDS.items() if any(re.fullmatch(known, w) for w in words)]
    # scikit-learn's `neg_mean_squared_error` is the opposite of its last word.
    return found[0] if len(found) == 1 and not {"neg", "negative"} & set(words) else None
