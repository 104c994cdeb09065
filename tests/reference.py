"""The signatures of `docs/reference.md`. Run this file to write them there."""

import inspect
import textwrap
from importlib import import_module
from pathlib import Path

import invrat_hf

PAGE = Path(__file__).parents[1] / "docs/reference.md"
HEADING = "## Functions\n"
METHODS = {
    "InvRatModel": ["from_encoder", "from_pretrained", "forward"],
    "InvRatClassifier": ["fit", "predict", "predict_proba", "explain"],
}
TOO_LONG = {
    "InvRatConfig": "Its fields are in its docstring, and are keywords of `InvRatModel.from_encoder`.",
    "InvRatTrainingArguments": "Its fields are keywords of `train`, and `invrat train --help` describes them.",
}


def entry(name, item):
    summary = " ".join((inspect.getdoc(item) or "").split("\n\n")[0].split())
    if name in TOO_LONG or name == "InvRatError":
        return f"### `{name}`\n\n{TOO_LONG.get(name, summary)}\n"
    calls = [call(name, item)] + [call(f"{name}.{method}", getattr(item, method)) for method in METHODS.get(name, [])]
    return f"### `{name}`\n\n{textwrap.fill(summary, 120)}\n\n```text\n" + "\n".join(calls) + "\n```\n"


def call(name, item):
    given = inspect.signature(item).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in given if parameter.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(bare)}", 116, subsequent_indent="    ", break_on_hyphens=False)


def signatures():
    items = {name: getattr(invrat_hf, name) for name in invrat_hf.__all__}
    parts = [HEADING, *(entry(name, item) for name, item in items.items() if not inspect.isclass(item))]
    parts += ["## Classes\n", *(entry(name, item) for name, item in items.items() if inspect.isclass(item))]
    for module in map(import_module, ("invrat_hf.data", "invrat_hf.evaluation")):
        calls = [call(name, item) for name in module.__all__ if inspect.isfunction(item := getattr(module, name))]
        parts.append(f"## Functions of `{module.__name__}`\n\n```text\n" + "\n".join(calls) + "\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + signatures(), encoding="utf-8")
