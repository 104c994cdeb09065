"""The server's front page: a form for one input, whose answer is shown highlighted."""

import html
from string import Template

from ..errors import some_of
from ..model.modeling import InvRatModel
from .page import source_hash, template

LABELS_SHOWN = 12


def front_page(model: InvRatModel) -> str:
    """Return the page. It has a field for each text and column that the model reads, or one for an image."""
    config, names = model.config, model.processor.names
    fields = [
        _labelled(name, f'<textarea name="{html.escape(name)}"></textarea>') for name in config.text_columns or ()
    ]
    fields += [_labelled(name, f'<input name="{html.escape(name)}">') for name in names]
    if config.inputs.has_pixels:
        fields = [_labelled("image", '<input type="file" accept="image/*" required>')]
    script = template("front.js")
    return Template(template("front.html")).substitute(
        style=template("page.css"),
        script=script,
        script_hash=source_hash(script),
        labels=html.escape(some_of(list(config.id2label.values()), LABELS_SHOWN)),
        fields="\n".join(fields or [_labelled("text", "<textarea autofocus></textarea>")]),
    )


def _labelled(name: str, field: str) -> str:
    return f"<label>{html.escape(name)}{field}</label>"
