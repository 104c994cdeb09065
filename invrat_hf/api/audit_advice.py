"""What an audit concludes, and the commands that repair what it found."""

from typing import Any

from ..reporting.audits import Audit, title_of
from ..reporting.flags import as_flags, command_line, joined_keywords, training_words

JUDGE = "Each finding is a lead for a person to judge: counts alone cannot tell cause from shortcut."
BY_STRENGTH = "Without an encoder the words are ranked by strength, so the first may well be true causes."
DIFFERS = "The link of the suspects to the label differs between environments, so training with those pushes them out."
NO_DIFFERENCE = "No cue's link to the label differs between environments by more than chance."
USED = 0.02  # of the answers, beyond twice the control's share


def with_advice(found: dict[str, Any], file: str, reading: dict[str, Any]) -> Audit:
    """`reading` has the keywords by which `train` reads the rows as the audit did."""
    start = training_words(file)
    suspects = found["suspects"] + found["other_suspects"]
    for suspect in suspects:
        suspect["command"] = (
            command_line(start, joined_keywords(reading, suspect["repair"])) if suspect["repair"] else None
        )
    if "control" in found:
        bar = USED + 2 * found["control"]["changed"]
        for suspect in suspects:
            if "changed" in suspect:  # the user has said that a swap should change nothing
                suspect["is_used"] = suspect["changed"] > bar * (suspect["kind"] != "swap")
    leads = [suspect for suspect in suspects if suspect["stands_out"] and suspect.get("is_used", True)]
    left = [lead for lead in leads if lead["repair"] and not _is_left_to_environments(lead, found)]
    # One column that gives the label away is as bad as all of them.
    taken = left[:1] + [lead for lead in left[1:] if "ignore_columns" in lead["repair"]]
    training = joined_keywords(reading, *(lead["repair"] for lead in taken))
    for suspect in suspects:
        suspect["is_in_next_command"] = any(suspect is lead for lead in taken)
    conclusion = _conclusion(found, leads)
    notes = []
    if "cues_tested" in found:
        notes += [DIFFERS if found["suspects"] else NO_DIFFERENCE] * found["compares_environments"]
        notes += [BY_STRENGTH] * bool(found["suspects"] and not found["weighs_meanings"])
    notes += [JUDGE] * bool(suspects)
    found |= {"conclusion": conclusion, "advice": as_flags(" ".join([conclusion, *notes]))}
    found["plain_command"] = command_line(start, reading)
    found["next_command"] = command_line(start, training)
    call = "".join(f", {name}={value!r}" for name, value in training.items())
    return Audit(found, [conclusion, *notes], next_call=f"invrat_hf.train(data{call})")


def _is_left_to_environments(lead: dict[str, Any], found: dict[str, Any]) -> bool:
    is_disputed = "q_value" in lead and any(lead is other for other in found["suspects"])
    return found["compares_environments"] and (is_disputed or lead["kind"] in ("shift", "gaps"))


def _conclusion(found: dict[str, Any], leads: list[dict[str, Any]]) -> str:
    if not leads:
        if "control" in found and any(lead["stands_out"] and lead["kind"] != "swap" for lead in found["suspects"]):
            return "The rows have likely shortcuts, but the model's answers do not clearly change with those tested."
        return "Nothing stands out as a shortcut, though one that is faint or spread widely would not."
    first, more = leads[0], f", and {len(leads) - 1} more" * (len(leads) > 1)
    if "changed" in first:
        return (
            f"The model seems to use a shortcut: {title_of(first)} changes {first['changed']:.1%} of its answers{more}."
        )
    return f"There seems to be a shortcut: {title_of(first)}{more}."
