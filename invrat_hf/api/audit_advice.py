"""Turn what an audit has found into advice: tried repairs, their commands, and a conclusion."""

from typing import Any

from ..auditing.columns import Suspect
from ..auditing.repairs import Repairs
from ..options import joined_keywords
from ..reporting.audits import Audit, in_order, is_lead, title_of
from ..reporting.terminal import as_flags, command_line, training_words

JUDGE = "Each finding is a lead for a person to judge: counts alone cannot tell cause from shortcut."
BY_STRENGTH = "Without an encoder the words are ranked by strength, so the first may well be true causes."
DIFFERS = "Where a link to the label differs between environments, training with those pushes it out."
NO_DIFFERENCE = "No cue's link to the label differs between environments by more than chance."
NAME_SOURCES = "If column {name!r} says where each row came from, name it `env_column` to find the words of one source."
SOURCE_WORDS = (
    "Words of one source will be missing from a new one. The next command bans them only where that clearly gains on "
    "sources that were left out."
)
USED = 0.02  # of the answers, beyond twice the control's share


def with_advice(found: dict[str, Any], repairs: Repairs, file: str) -> Audit:
    """Try the repairs, and add their commands, the next command and the conclusion.

    Args:
        found: The suspects, and what the tests of a model gave.
        repairs: It has the keywords from which every command starts.
        file: What the commands train on.
    """
    words, start = training_words(file), repairs.start
    suspects = in_order(found)
    if "control" in found:
        _mark_those_used(suspects, found["control"])
    repairs.vet(suspects)
    leads = list(filter(is_lead, suspects))
    repairable = [lead for lead in leads if lead["repair"] and not _is_left_to_environments(lead, found)]
    taken = repairs.choose(repairable)
    found["trial"] = repairs.joint_trial(taken) if taken else None
    of_sources = [lead for lead in repairable if "environment" in lead]
    if len(of_sources) > 1 and of_sources != taken:
        trial, bans = repairs.joint_trial(of_sources), (lead["repair"] for lead in of_sources)
        command = None if trial["harm"] else command_line(words, joined_keywords(start, *bans))
        found["all_sources"] = {"trial": trial, "command": command}
    for suspect in suspects:
        repair = suspect["repair"]
        suspect["command"] = command_line(words, joined_keywords(start, repair)) if repair else None
        suspect["is_in_next_command"] = any(suspect is lead for lead in taken)
    training = joined_keywords(start, *(lead["repair"] for lead in taken))
    notes = [_conclusion(found, leads), *_cautions(found)]
    found["conclusion"] = notes[0]
    found["advice"] = as_flags(" ".join(notes))
    found["plain_command"] = command_line(words, start)
    found["next_command"] = command_line(words, training)
    arguments = "".join(f", {name}={value!r}" for name, value in training.items())
    return Audit(found, notes, next_call=f"invrat_hf.train(data{arguments})")


def _mark_those_used(suspects: list[Suspect], control: dict[str, Any]) -> None:
    for suspect in suspects:
        if suspect["kind"] == "swap":  # the user has said that it should change nothing
            suspect["is_used"] = suspect["changed"] > 0
        elif "changed" in suspect:
            suspect["is_used"] = suspect["changed"] > USED + 2 * control["changed"]


def _is_left_to_environments(lead: Suspect, found: dict[str, Any]) -> bool:
    return found["compares_environments"] and (_differs(lead, found) or lead["kind"] in ("shift", "gaps"))


def _differs(suspect: Suspect, found: dict[str, Any]) -> bool:
    """Say whether a suspect was found by the test of its link, which compares the environments if there are any."""
    is_tested = "q_value" in suspect and "environment" not in suspect
    return is_tested and any(suspect is other for other in found["suspects"])


def _conclusion(found: dict[str, Any], leads: list[Suspect]) -> str:
    if not leads:
        if "control" in found and any(lead["stands_out"] and lead["kind"] != "swap" for lead in found["suspects"]):
            return "The rows have likely shortcuts, but the model's answers do not clearly change with those tested."
        return "Nothing stands out as a shortcut, though one that is faint or spread widely would not."
    first = leads[0]
    more = f" It is the first of {len(leads)} findings." if len(leads) > 1 else ""
    if "changed" in first:
        return (
            f"The model seems to use a shortcut: {title_of(first)} changes {first['changed']:.1%} of its answers.{more}"
        )
    return f"There seems to be a shortcut: {title_of(first)}.{more}"


def _cautions(found: dict[str, Any]) -> list[str]:
    notes = []
    if any("environment" in own and not own["is_in_next_command"] for own in found["suspects"]):
        notes.append(SOURCE_WORDS)
    if "cues_tested" in found:
        if found["compares_environments"]:
            notes.append(DIFFERS if any(_differs(suspect, found) for suspect in found["suspects"]) else NO_DIFFERENCE)
        if found["suspects"] and not found["weighs_meanings"]:
            notes.append(BY_STRENGTH)
        if found["likely_source"]:
            notes.append(NAME_SOURCES.format(name=found["likely_source"]))
    if in_order(found):
        notes.append(JUDGE)
    return notes
