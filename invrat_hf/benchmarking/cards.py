"""A run's model card, with the command that rebuilds the model."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path

from ..data.corpora import CORPORA
from ..model.configuration import InvRatConfig
from ..reporting.card import model_card
from .runs import Result


@dataclass
class Card:
    """Of the first seed of the run named `run`, if that has been done."""

    name: str
    study: str
    results: Sequence[Result]
    run: str

    def write(self, folder: Path) -> str:
        result = next((done for done in self.results if done.run.name == self.run), None)
        if result is None:
            return ""
        config = InvRatConfig.from_pretrained(result.model)
        dataset = next(name for name, builder in CORPORA.items() if issubclass(builder, result.run.data.builder))
        words = ["invrat", "benchmark", self.study, "--only", escape(self.run), "--data_dir", "DATA"]
        if config.inputs.has_tokens and config.classifier_config is None:
            words += ["--embeddings", "glove.6B.100d.txt"]
        sections = [
            model_card(self.name, config, result.scores, datasets=dataset),
            f"## Data\n\n{result.run.data.builder.credit}\n",
            "## Rebuilding it\n",
            f"The weights are not published. This trains them into `runs/runs/{result.run.key}/model`:\n",
            f"```bash\n{shlex.join(words)}\n```\n",
        ]
        (folder / f"{self.name}.md").write_text("\n".join(sections), encoding="utf-8")
        return f"[The card of {self.name}]({self.name}.md)\n"
