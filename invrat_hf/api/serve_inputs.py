"""Read the body of a request, in the shape that the Hub's inference API takes."""

import base64
import io
import json
import re
from typing import Any, NamedTuple

from PIL import Image

from ..errors import InvRatError
from ..model.inputs.cells import decimal_marks, with_marks
from ..model.inputs.image_files import FORMATS, starts_as_image
from ..model.inputs.plain_text import as_text
from ..model.modeling import InvRatModel

SHAPE = 'Send a JSON object such as {"inputs": ["A text."]}.'
NOT_AN_IMAGE = f"Send each image as a {', '.join(FORMATS)} file in base64. The server opens no path and no address."
_DATA_ADDRESS = re.compile(r"\Adata:[\w/+.-]*;base64,")


class Query(NamedTuple):
    inputs: list[Any]
    parameters: dict[str, Any]  # the pipeline's options


def read_query(model: InvRatModel, body: bytes, content_type: str) -> Query:
    """Return what a request asks, or raise an `InvRatError` that says what is wrong with it."""
    has_pixels, processor = model.config.inputs.has_pixels, model.processor
    if has_pixels and content_type.startswith("image/"):
        return Query([_checked_image(body)], {})
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InvRatError(f"The body is not JSON ({error}). {SHAPE}") from error
    if not isinstance(request, dict) or request.get("inputs") is None:
        raise InvRatError(f"The body has no inputs. {SHAPE}")
    parameters = request.get("parameters") or {}
    if not isinstance(parameters, dict) or not all(isinstance(value, bool) for value in parameters.values()):
        raise InvRatError('The parameters are each true or false, as in "parameters": {"all_units": true}.')

    inputs = _listed(request["inputs"])
    if has_pixels:
        return Query(list(map(_image, inputs)), parameters)
    if not (model.config.text_columns or processor.names):
        return Query([text if isinstance(text, str) else as_text(text) for text in inputs], parameters)
    for row in inputs:
        for name in processor.names:
            if isinstance(row, dict) and isinstance(row.get(name), dict | list):
                raise InvRatError(f"Column {name!r} takes one value for each row. Send a list of rows.")
    marks = decimal_marks(processor.columns, inputs)  # here, so that no other request has a say in them
    return Query([processor.pick(with_marks(marks, row), None) for row in inputs], parameters)


def blank_input(model: InvRatModel) -> Any:
    """Return an input that the model can answer."""
    config = model.config
    if config.inputs.has_pixels:
        return Image.new("L", (8, 8))
    row = dict.fromkeys(model.processor.names) | dict.fromkeys(config.text_columns or (), "A text.")
    return row or "A text."


def _listed(inputs: Any) -> list[Any]:
    """List the inputs, of which there may be one. The Hub sends a table by its columns, under `data`."""
    if isinstance(inputs, list):
        return inputs
    if not (isinstance(inputs, dict) and isinstance(columns := inputs.get("data"), dict)):
        return [inputs]
    if not all(isinstance(cells, list) for cells in columns.values()) or len(set(map(len, columns.values()))) != 1:
        raise InvRatError("Under data, each column is a list of its cells, and all have the same length.")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _image(given: Any) -> bytes:
    """Decode an image to bytes. The pipeline would take a string or a dict for the name of a file."""
    if not isinstance(given, str):
        raise InvRatError(NOT_AN_IMAGE)
    try:
        content = base64.b64decode("".join(_DATA_ADDRESS.sub("", given).split()), validate=True)
    except ValueError as error:
        raise InvRatError(NOT_AN_IMAGE) from error
    return _checked_image(content)


def _checked_image(content: bytes) -> bytes:
    """Refuse bytes of no known format, which the pipeline might read as a bare grey square."""
    if not starts_as_image(io.BytesIO(content)):
        raise InvRatError(NOT_AN_IMAGE)
    return content
