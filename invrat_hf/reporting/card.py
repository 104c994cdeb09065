"""Write a model's card, which names no environment and holds no row."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from string import Template
from typing import Any, NamedTuple

from huggingface_hub import EvalResult, ModelCardData

from ..evaluation.training_checks import overlap_notice
from ..evaluation.verdict import in_words
from ..model.configuration import InvRatConfig
from ..model.pipeline import TASK
from ..model.saving import what_it_holds
from ..objectives.base import REGIMES
from ..targets import target_for
from .page import template, what_is_kept
from .terminal import printable

_ENVIRONMENT_METRIC = re.compile(r"((?:eval|test)(?:_.+?)??_env_)(?<!worst_env_)(.*)(_accuracy|_macro_f1)", re.DOTALL)
SPLITS = {"eval": "validation", "test": "test"}
METRICS = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "micro_f1": "Micro-F1",
    "worst_env_accuracy": "Worst environment's accuracy",
    "bias_highlighted": "Shortcut highlighted",
    "flip_rate": "Flip rate",
    "tpr": "True positive rate",
    "fdr": "False discovery rate",
    "agreement": "Agreement with the explained classifier",
    "random_agreement": "Agreement of a random selection",
    "token_f1": "Token F1",
    "random_token_f1": "Token F1 of a random selection",
}
RULES = {
    "last": "The last checkpoint was kept.",
    "invariant_score": "The checkpoint with the best macro-F1 on the validation rows was kept, after a cost for "
    "whatever knowing the environment was still worth there, and for an environment that lagged.",
}
IMITATION = "\nIt explains another classifier, so its accuracies are agreements with that one's answers."
_MODEL_ID = re.compile(r"^model_id = .*$", re.MULTILINE)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]) + "\n"


def with_numbered_environments(results: Mapping[str, Any]) -> dict[str, Any]:
    """Number the environments from 1, in the order of `environment_rows` and then of the scores."""
    numbers: dict[str, str] = {}

    def number(name: str) -> str:
        return numbers.setdefault(name, str(len(numbers) + 1))

    sizes = {number(name): size for name, size in results.get("environment_rows", {}).items()}
    numbered = {
        f"{found[1]}{number(found[2])}{found[3]}" if (found := _ENVIRONMENT_METRIC.fullmatch(key)) else key: value
        for key, value in results.items()
    } | {"environment_rows": sizes}
    if "name" in (worst := results.get("verdict", {}).get("worst_environment", {})):
        name = number(worst["name"])  # it may also be a suspect's value
        before, _, after = worst["summary"].rpartition(f"{worst['name']!r}, with")
        worst = worst | {"name": name, "summary": f"{before}{name!r}, with{after}"}
        numbered["verdict"] = results["verdict"] | {"worst_environment": worst}
    return numbered


class Snippet(NamedTuple):
    one: str
    example: str  # an input, as Python; a card holds no real one
    shown: str  # the key of a rationale's items that the snippet prints


SNIPPETS = {
    "text": Snippet("a text", '"Your text goes here, and it may be of any length."', "text"),
    "table": Snippet("a table's row", "dict.fromkeys(extract.model.processor.names)", "feature"),
    "image": Snippet("an image", '"picture.png"', "box"),
}


def model_card(name: str, config: InvRatConfig, results: Mapping[str, Any], **metadata: Any) -> str:
    """Write the card from `results`, as in `all_results.json`. `metadata` adds header fields such as `license`."""
    task = config.inputs.task
    splits = {prefix: split for prefix, split in SPLITS.items() if f"{prefix}_accuracy" in results}
    dataset = metadata.get("datasets") or "unnamed"
    dataset = dataset if isinstance(dataset, str) else dataset[0]
    scores = [
        EvalResult(task, dataset, dataset, key, round(value, 4), dataset_split=split, metric_name=title)
        for prefix, split in splits.items()
        for key, title in METRICS.items()
        if (value := results.get(f"{prefix}_{key}")) is not None
    ]
    own_tags = metadata.pop("tags", None) or []
    header = ModelCardData(
        library_name="transformers",
        pipeline_tag=task,
        tags=["invrat", TASK, *([own_tags] if isinstance(own_tags, str) else own_tags)],
        model_name=name.rpartition("/")[2] if scores else None,
        eval_results=scores or None,
        **_lineage(config) | metadata,
    )
    overall = [
        [title, *(_percent(results.get(f"{split}_{key}")) for split in splits)] for key, title in METRICS.items()
    ]
    checks = results.get("verdict")
    cues = sum(map(len, (config.dropped_cues or {}).values()))
    body = Template(template("card.md")).substitute(
        name=_literal(name),
        classes=", ".join(map(_literal, config.id2label.values())),
        kept=what_is_kept(config),
        **_usage(config),
        imitation=IMITATION if REGIMES[results["settings"].get("regime", "free")].imitates else "",
        limits="".join(f"- {limit}\n" for limit in _limits(config)),
        scores=_table(["", *splits.values()], [row for row in overall if any(row[1:])]) or _without_scores(results),
        overlap=f"\n\n{notice}" if (notice := overlap_notice(results)) else "",
        environments=_environments(results, splits),
        verdict="\n".join(f"- {_literal(line)}" for line in in_words(checks)) if checks else "None was made.",
        provenance=_provenance(config, results),
        rule=_rule(config, results["chosen_by"]),
        cues=f" {cues} words or phrases were found to be shortcuts, and are never read." if cues else "",
        settings=_table(
            ["Setting", "Value"], [[f"`{key}`", _literal(value)] for key, value in results["settings"].items()]
        ),
        citations="\n".join(f"- {citation}" for citation in results["citations"]),
    )
    return with_model_id(f"---\n{header.to_yaml()}\n---\n\n{body}", name)


def _rule(config: InvRatConfig, chosen_by: str) -> str:
    if config.inputs.is_solved:
        return "Its weights were solved for, with no gradient steps."
    return RULES.get(chosen_by, f"The checkpoint with the best {_literal(chosen_by)} was kept.")


def _provenance(config: InvRatConfig, results: Mapping[str, Any]) -> str:
    """Name the encoder; and the data and the command, which only `train` knows."""
    encoder = config.encoder_name or config.encoder_config.model_type.removeprefix("invrat-")
    opening = f"Its encoder is {_literal(encoder)}"
    if others := [name for name in _base_models(config) if name != encoder]:
        opening += f", and it starts from the weights of {', '.join(map(_literal, others))}"
    if "command" not in results:
        return f"{opening}."
    # An indented block is shown as it is, whatever backticks the command holds.
    text = f"{opening}. It was trained on {_literal(results['data'])}, as by this command:\n\n"
    text += f"    {printable(results['command'])}"
    if config.banned_terms:
        text += "\n\nIts banned terms are listed under `banned_terms` in `config.json`."
    return text


def _without_scores(results: Mapping[str, Any]) -> str:
    if "conclusion" not in results:
        return "It has not been scored."
    return (
        f"It was adapted to a new source, after the training that is told of below. {_literal(results['conclusion'])}"
    )


def _base_models(config: InvRatConfig) -> dict[str, dict[str, str | None]]:
    return config.base_models or ({config.encoder_name: {}} if config.encoder_name else {})


def _lineage(config: InvRatConfig) -> dict[str, Any]:
    """Return the header's `base_model`, and its `license` where all those models have the same."""
    models = _base_models(config)
    licences = {facts.get("license") for facts in models.values()}
    return {
        "base_model": next(iter(models)) if len(models) == 1 else list(models) or None,
        "license": licences.pop() if len(licences) == 1 else None,
    }


def for_the_hub(card: str, repository: str) -> str:
    """Return the card with a snippet that loads this repository, by the code that is uploaded with it."""
    card = card.replace("\n\nimport invrat_hf\n\nmodel_id", "\n\nmodel_id", 1)
    return with_model_id(card.replace("model=model_id)", "model=model_id, trust_remote_code=True)", 1), repository)


def with_model_id(card: str, model_id: str) -> str:
    """The card with its snippet loading this model."""
    escaped = model_id.encode("unicode_escape").decode().replace('"', '\\"').replace("`", "\\x60")
    return _MODEL_ID.sub(lambda _: f'model_id = "{escaped}"', card, count=1)


def _usage(config: InvRatConfig) -> dict[str, str]:
    one, example, shown = SNIPPETS[config.kind]
    printing = f'print(result["label"], [part["{shown}"] for part in result["rationale"]])'
    if not target_for(config.problem_type).has_one_rationale:
        printing = printing.replace('result["label"]', "label").replace("result", "answer")
        printing = f'for label, answer in result["by_label"].items():\n    {printing}'
        return {"does": f"gives {one} any number of", "example": example, "printing": printing}
    if config.inputs.has_other_columns:
        example = f"{SNIPPETS['table'].example} | dict.fromkeys(extract.model.config.text_columns, {example})"
        one, printing = "a row with text", printing.replace('part["text"]', 'part.get("feature") or part["text"]')
    return {"does": f"sorts {one} into", "example": example, "printing": printing}


def _limits(config: InvRatConfig) -> Iterator[str]:
    yield from what_it_holds(config)
    if config.banned_terms:
        yield f"{len(config.banned_terms):,} banned terms are deleted before it reads a text."
    for name, facts in _base_models(config).items():
        licence = f" ({_literal(facts['license'])})" if facts.get("license") else ""
        yield f"It holds weights of {_literal(name)}, whose licence{licence} applies to them."
    if not target_for(config.problem_type).has_one_rationale:
        yield "Its accuracy is the share of rows with every label right. Each label's threshold is in the config."
    if config.frozen_predictor and config.classifier_config is None:
        yield "The classifier that it explains is not saved. Pass it as `from_pretrained(model_id, classifier=...)`."


def _environments(results: Mapping[str, Any], splits: Mapping[str, str]) -> str:
    counts = results["environment_rows"]
    scored = (re.fullmatch(r"(?:eval|test)_env_(.*)_accuracy", key, re.DOTALL) for key in results)
    names = dict.fromkeys([*counts, *(found[1] for found in scored if found)])
    rows = [
        [
            _literal(name),
            counts.get(name, ""),
            *(_percent(results.get(f"{split}_env_{name}_accuracy")) for split in splits),
        ]
        for name in names
    ]
    header = ["Environment", "Training rows", *(f"Accuracy, {split}" for split in splits.values())]
    return _table(header, rows) or "The rows had none."


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rows = list(rows)
    return markdown(header, rows).strip() if rows else ""


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _literal(value: object) -> str:
    """Escape a value, so that it shows as text whatever Markdown or HTML it holds."""
    markup = r"[\\`*\[\]<>|&#~$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(markup, lambda mark: f"&#{ord(mark[0])};", printable(str(value)))
