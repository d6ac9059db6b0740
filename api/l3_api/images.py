"""Reads a request's images from a raw body, a multipart form, or JSON with base64."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ConfigDict, Field, ValidationError
from starlette.datastructures import UploadFile

from l3.errors import InvalidImage
from l3.service.jobs.specs import Spec

MAX_IMAGES = 256


class _Image(Spec):
    model_config = ConfigDict(val_json_bytes="base64")

    data: bytes
    file_name: str | None = None


class _Batch(Spec):
    images: list[_Image] = Field(min_length=1, max_length=MAX_IMAGES)


async def images_in(request: Request, file_name: str) -> list[tuple[str, bytes]]:
    """Return each image's name and content. `file_name` names a body that is a single image."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "application/json":
        try:
            batch = _Batch.model_validate_json(await request.body())
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        return [(i.file_name or f"image {n}", i.data) for n, i in enumerate(batch.images, 1)]
    if media_type == "multipart/form-data":
        images = []
        async with request.form(max_files=MAX_IMAGES, max_fields=MAX_IMAGES) as form:
            for field, part in form.multi_items():
                if not isinstance(part, UploadFile):
                    raise InvalidImage(f"The form's {field!r} is text. Send only image files.")
                images.append((part.filename or field, await part.read()))
        if not images:
            raise InvalidImage("The form is empty. Send at least one image file.")
        return images
    return [(file_name, await request.body())]
