"""The options that settle how a dataset is read, where its files can be read in several ways."""

from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from l3.core.pixels import PER_FILE, Pages, PixelRange, Pixels
from l3.errors import InvalidSettings

FOLDERS, NO_LABELS = "folders", "none"


def _split(value: Any) -> Any:
    if isinstance(value, str | int):
        return [part.strip() for part in str(value).split(",")]
    return value


def _listed(value: Any) -> Any:
    given = value if isinstance(value, list | tuple) else [value]
    return [str(part) if isinstance(part, PurePath) else part for part in given]


_Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
_Names = Annotated[list[_Name], Field(max_length=1000)]


class ReadOptions(BaseModel):
    """Options for reading a dataset. All are optional, and its report says when one is needed."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    labels: Annotated[_Names, BeforeValidator(_listed)] = Field(
        [], description="The label tables, or `folders` for class folders, or `none`."
    )
    label_column: Annotated[_Names, BeforeValidator(_listed)] = Field(
        [], description="The only columns to read as labels, by name or by number from 1."
    )
    image_column: _Name | None = Field(None, description="The column that names the images.")
    header: Annotated[_Names, BeforeValidator(_split)] = Field(
        [], description="Names for the columns of a table that has no header."
    )
    class_level: int | None = Field(
        None, ge=1, le=32, description="Which of nested folders are classes. 1 is the outermost."
    )
    skip_bad: bool = Field(False, description="Leave out and list the images that cannot be read.")
    pixel_range: PixelRange = Field(
        None, description="The values of black and white, in images with more than 8 bits."
    )
    pages: Annotated[Pages, BeforeValidator(_split)] | None = Field(
        None, description="One to three pages of each TIFF, from 1, as red, green and blue."
    )

    @field_validator("pixel_range", mode="before")
    @classmethod
    def _two_numbers(cls, value: Any) -> Any:
        return value if value == PER_FILE else _split(value)

    @field_validator("pixel_range")
    @classmethod
    def _rising(cls, value: PixelRange) -> PixelRange:
        if isinstance(value, tuple) and value[0] >= value[1]:
            raise ValueError("black must be lower than white")
        return value

    @classmethod
    def parse(cls, **given: Any) -> Self:
        """Validate the options that are not None. `InvalidSettings` names an invalid one."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            about = cls.model_fields[name].description if name in cls.model_fields else ""
            raise InvalidSettings(
                f"The option {name} cannot be {given[name]!r}: {fault['msg']}. {about}".strip()
            ) from None

    @property
    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON values."""
        own = set(ReadOptions.model_fields)
        return self.model_dump(mode="json", include=own, exclude_defaults=True)

    def for_model(self, pixels: Pixels) -> Self:
        """Return these options, with a checkpoint's pixel range and pages filling any gaps."""
        own = {"pixel_range": self.pixel_range or pixels.range, "pages": self.pages or pixels.pages}
        return self.model_copy(update=own)


NO_OPTIONS = ReadOptions()
