"""A recipe is an experiment in a TOML file, with paths where the REST job has dataset ids."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from l3.data.formats.tables import open_text
from l3.errors import InvalidSettings
from l3.service.jobs.specs import ExperimentSpec


def read_recipe(path: Path) -> ExperimentSpec:
    with open_text(path, str(path)) as file:
        text = file.read()
    try:
        return ExperimentSpec.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InvalidSettings(f"{path} is not TOML: {error}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the recipe"
        reason = first["msg"].removeprefix("Value error, ")
        raise InvalidSettings(f"{path}, {place}: {reason}.") from None
