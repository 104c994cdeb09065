"""Decide which of an audit's repairs are offered, and which go into its next command."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from datasets import Dataset

from ..data.splits import numbered
from ..data.suspects import can_be_taken_out, suspect_values, together
from ..errors import InvRatError
from ..options import EnvironmentOptions, ModelOptions, joined_keywords
from .columns import Suspect
from .quick_fit import Keywords, QuickFit, Score

NEEDS_ROWS = (
    "Alone or with the suspects above, it nearly is the label, so no training can undo it. Add rows in which the two "
    "disagree."
)
MAY_BE_A_SOURCE = " If it says where each row came from, name it `env_column`."
CLASHES = "A suspect cannot be added to the `{keyword}` that the model was trained with."
BUILDERS = ("env_bins", "env_min_rows", "env_ratings")


class Repairs:
    """Tries repairs on top of the keywords from which every command starts.

    Args:
        fit: Of these rows.
        start: Those keywords, such as a model's own bans and suspects.
        rows: With the user's own columns, in which a suspect is looked up.
        text_column: Its name there.
        labels: One for each row.
    """

    def __init__(self, fit: QuickFit, start: Keywords, rows: Dataset, text_column: str, labels: Sequence[str]) -> None:
        self.fit, self.start, self.rows, self.text_column = fit, start, rows, text_column
        self.labels = numbered(labels)
        self._values: dict[tuple[str | None, str | None], list[str] | None] = {}
        self._before = {unseen: self._score({}, unseen) for unseen in fit.folds}

    def vet(self, suspects: Sequence[Suspect]) -> None:
        """Give each suspect the `trial` of its repair, and take away any repair that `train` refuses or that harms.

        The suspects come worst first. Those that keep their repairs can all be given to `train` together.
        """
        offered: dict[str, Any] = {}
        for suspect in suspects:
            if not (repair := suspect["repair"]):
                continue
            if refusal := self._refusal(repair, offered):
                suspect |= {"repair": {}, "no_repair": refusal}
                continue
            suspect["trial"] = self.trial(repair)
            if suspect["trial"]["harm"]:
                suspect["repair"] = {}
            else:
                offered = joined_keywords(offered, repair)

    def trial(self, repair: Keywords) -> dict[str, Any]:
        """Return the balanced accuracy `before` and `after` a repair, what was `unseen`, and any grave `harm`."""
        for unseen, before in self._before.items():
            after = self._score(repair, unseen)
            if before.beats_guessing or after.beats_guessing:  # or these folds are too hard to show anything
                break
        scores = {"before": before.accuracy, "after": after.accuracy, "margin": before.margin}
        return scores | {"unseen": unseen, "harm": self.fit.harm(before, after)}

    def joint_trial(self, leads: Sequence[Suspect]) -> dict[str, Any]:
        """Try the repairs of several suspects together."""
        return self.trial(joined_keywords(*(lead["repair"] for lead in leads)))

    def choose(self, leads: Sequence[Suspect]) -> list[Suspect]:
        """Return the leads whose repairs make the next command: the first, and those without which it would be idle."""
        # A source's own words do tell the label there, so only a clear gain on other sources is a reason to ban them.
        if of_sources := [lead for lead in leads if "environment" in lead]:
            trial = self.joint_trial(of_sources)
            gains = trial["unseen"] == "environments" and trial["after"] > trial["before"] + trial["margin"]
            if gains and not trial["harm"]:
                return of_sources
        left = [lead for lead in leads if "environment" not in lead]
        taken = left[:1] + [lead for lead in left[1:] if _is_repaired_with(left[0], lead)]
        return left[:1] if len(taken) > 1 and self.joint_trial(taken)["harm"] else taken

    def _refusal(self, repair: Keywords, offered: Keywords) -> str | None:
        """Say why `train` would refuse a suspect, beside those that are `offered` already."""
        if not (named := _named_suspects(repair)):
            return None
        # With an encoder that is trained, a suspect builds the environments, and nothing else may.
        model = ModelOptions(self.start.get("encoder"), self.start.get("freeze_encoder", False))
        for keyword in ("infer_environments", *(() if model.is_solved else BUILDERS)):
            if self.start.get(keyword):
                return CLASHES.format(keyword=keyword)
        joint = self._suspect(joined_keywords(self.start, offered, repair))
        if joint is not None and all(map(self._values_of, named)) and can_be_taken_out(joint, self.labels):
            return None
        return NEEDS_ROWS + MAY_BE_A_SOURCE if "suspect_column" in repair else NEEDS_ROWS

    def _score(self, repair: Keywords, unseen: str) -> Score:
        keywords = joined_keywords(self.start, repair)
        return self.fit.score(keywords, self._suspect(keywords), self.fit.folds[unseen])

    def _suspect(self, keywords: Keywords) -> list[str] | None:
        """Return each row's value of all the suspects that the keywords name and that can be taken out."""
        each = list(filter(None, map(self._values_of, _named_suspects(keywords))))
        return together(each) if each else None

    def _values_of(self, named: tuple[str | None, str | None]) -> list[str] | None:
        if named not in self._values:
            self._values[named] = None
            with suppress(InvRatError):  # it has only one common value
                found = suspect_values(self.rows, *named, self.text_column)
                if can_be_taken_out(found, self.labels):
                    self._values[named] = found
        return self._values[named]


def _named_suspects(keywords: Keywords) -> list[tuple[str | None, str | None]]:
    """List the keywords' suspects, each as a pattern or a column."""
    building = EnvironmentOptions(suspect=keywords.get("suspect"), suspect_column=keywords.get("suspect_column"))
    return [*((pattern, None) for pattern in building.patterns), *((None, name) for name in building.suspect_columns)]


def _is_repaired_with(first: Suspect, lead: Suspect) -> bool:
    """Say whether a repair needs this lead too: any leaking column gives the label away, as "she" does without "he"."""
    wordings = {lead["text"], *lead.get("related", ())}
    return "ignore_columns" in lead["repair"] or bool(wordings & set(first.get("opposites", ())))
