"""Find the words that belong to one environment and carry its label, as a storm's name does in tweets about storms.

No test of differing links sees them, since the other environments lack the word. Nor does their meaning excuse them:
whatever they mean, they will not be there in a new source.
"""

from collections.abc import Sequence

import numpy as np

from .evidence import MIN_TEXTS
from .wordings import MOST_RELATED, STANDS_OUT, Finding, Wordings

OWNED = 20  # a word is this many times as common in an environment's texts of a label as in the others' texts of it


def source_findings(wordings: Wordings, told: Sequence[Finding]) -> list[Finding]:
    """Return a finding for each environment and label whose own words stand out, the most telling first.

    Args:
        wordings: The cues, and the tests of their links.
        told: Findings whose words are not to be listed again.
    """
    evidence, leaning = wordings.evidence, wordings.links.leaning
    # Only the texts of the label to which a cue leans are compared. All arrays are (cues, environments).
    holders = evidence.own_counts[np.arange(len(leaning)), :, leaning]
    sizes = evidence.totals.T[leaning]
    other_holders = holders.sum(1, keepdims=True) - holders
    other_sizes = sizes.sum(1, keepdims=True) - sizes
    is_owned = holders * other_sizes >= OWNED * (other_holders + 0.5) * sizes
    # Where no other environment has the label, its causes would all belong to this one.
    is_owned &= (other_sizes >= MIN_TEXTS) & (2 * holders >= MIN_TEXTS)

    q_values = wordings.q_values(wordings.pooled)
    listed = {other for finding in told for cue in finding.cues for other in evidence.table.companions(cue).tolist()}
    groups: dict[tuple[int, int], list[int]] = {}
    for cue in np.argsort(-wordings.pooled, kind="stable").tolist():
        if not (evidence.is_word[cue] and q_values[cue] <= wordings.rate and is_owned[cue].any()) or cue in listed:
            continue
        if not evidence.cues[cue].is_bare and wordings.may_be_banned(cue):
            groups.setdefault((int(is_owned[cue].argmax()), int(leaning[cue])), []).append(cue)

    found = []
    for (place, label), group in groups.items():
        cues, name = group[: 1 + MOST_RELATED], evidence.environments[place]
        lead = 2 * evidence.accuracy_by_environment(evidence.rows_with(cues), label)[name] - 1
        if lead >= STANDS_OUT:
            words = [evidence.cues[cue].text for cue in cues]
            found.append((lead, Finding(cues, words, float(q_values[cues[0]]), True, [], name)))
    return [finding for _, finding in sorted(found, key=lambda pair: -pair[0])]
