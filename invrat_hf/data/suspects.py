"""Suspected shortcuts, named or inferred, and the environments that set one against the label."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import regex
from datasets import Dataset

from ..errors import InvRatError
from ..model.inputs.plain_text import LONGEST_WORD, WORD_PATTERN, copy_key
from ..model.inputs.privacy import Groups, Holders, with_groups
from .cells import categories, labelled, labels_of, texts_of, with_column
from .columns import ENV, LABEL, TEXT, Columns, number, require_column
from .environments import OTHER, regroup
from .layouts import layout_of
from .splits import choose_held_out, numbered
from .spooling import subset

logger = logging.getLogger(__name__)


NEUTRAL = "suspect says nothing"
LINKED = "suspect predicts"
NO_MATCH = "(no match)"
WITHOUT = "without "  # opens the name of the rows that a pattern does not match
MATCHES_NAMED = 3
MIN_VALUE_ROWS = 20  # rarer values of a suspect are merged
MIN_NEUTRAL_ROWS = 6  # without the suspect's commonest value
RARELY = 0.02  # of the rows; where fewer disagree, an offset explains the label and leaves the votes nothing to learn
MOST_SETTLED = 0.75  # of the rows, that may have a value under which there is only one label
MAX_NUMBERS = 10
NUMBER_BINS = 4
SECONDS_PER_TEXT = 2
_WORD = regex.compile(WORD_PATTERN)
_COMMENT = regex.compile(r"\(\?#([^)]+)\)")  # in a regular expression
NOTHING_TO_LEARN = (
    "The suspect nearly is the label, or is too rare, so nothing can tell the two apart. If it says where each row "
    "came from, name it `env_column` instead. If it is a wording, delete it with `ban`; if it is a table's column, "
    "leave it out with `ignore_columns`. Or add rows in which suspect and label disagree."
)
CANDIDATES = 300
MAX_LEAVES = 16
LAZINESS = 1 / 3  # a cue is used only if it gains this share of what the best one does


def environments_from_suspect(
    dataset: Dataset,
    pattern: str | None = None,
    *,
    column: str | None = None,
    text_column: str = TEXT,
    label_column: str = LABEL,
    env_column: str = ENV,
    seed: int = 0,
) -> Dataset:
    """Make two environments with one mix of labels: in one the suspect says nothing, in the other more than ever.

    Args:
        pattern: A regular expression that ignores case. What it first matches in a text is the suspect's value.
        column: A column that holds the suspect's value, for when its wording is unknown.
    """
    rows = labelled(dataset, label_column, "the data")
    return set_against_labels(rows, suspect_values(rows, pattern, column, text_column), label_column, env_column, seed)


def neutral_subset(
    dataset: Dataset,
    pattern: str | None = None,
    *,
    column: str | None = None,
    text_column: str = TEXT,
    label_column: str = LABEL,
    seed: int = 0,
) -> Dataset:
    """Keep as many rows as can be had in which the suspect says nothing of the label: a fair validation set."""
    rows = labelled(dataset, label_column, "the data")
    return neutral_rows(rows, suspect_values(rows, pattern, column, text_column), label_column, seed)


def neutral_rows(rows: Dataset, values: Sequence[object], label_column: str, seed: int) -> Dataset:
    suspects, labels = numbered(values), numbered(labels_of(rows, label_column))
    chosen = _draw(suspects, labels, neutral_counts(suspects, labels, most=1.0), seed)
    logger.info(f"Keeping {chosen.sum()} of {len(rows)} rows, in which the suspect says nothing of the label.")
    return subset(rows, chosen)


def set_against_labels(
    rows: Dataset, values: Sequence[object], label_column: str, env_column: str, seed: int
) -> Dataset:
    suspects, labels = numbered(values), numbered(labels_of(rows, label_column))
    counts = neutral_counts(suspects, labels)
    if counts.sum() - counts.sum(1).max() < MIN_NEUTRAL_ROWS or _mostly_settles(suspects, labels):
        raise InvRatError(NOTHING_TO_LEARN)
    neutral = _draw(suspects, labels, counts, seed)
    return with_column(rows, env_column, [NEUTRAL if is_neutral else LINKED for is_neutral in neutral])


def hold_out_neutral(
    rows: Dataset, values: np.ndarray, columns: Columns, share: float, group_column: str | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that train, and those held out: `share` of the rows in which the `values` say nothing."""
    labels = numbered(labels_of(rows, columns.label))
    wanted = share * neutral_counts(values, labels, most=1.0)
    cells, strata, sizes = np.unique(values * wanted.shape[1] + labels, return_inverse=True, return_counts=True)
    groups = None
    if group_column:
        groups = categories(
            rows, require_column(rows.column_names, group_column, "group_column", "the data"), "the data"
        )
    shares = share if groups else wanted.ravel()[cells] / sizes  # whole groups are made neutral afterwards
    return choose_held_out(strata, layout_of(columns).copy_keys(rows), groups, shares, seed)


def neutral_counts(suspects: np.ndarray, labels: np.ndarray, most: float = 0.5) -> np.ndarray:
    """Count the most rows that give every value the overall mix of labels, as (suspect values, classes).

    No value gives more than the share `most` of its rows, or one that says little would leave the other side empty.
    """
    table = _cross_table(suspects, labels)
    mix = table.sum(0) / table.sum()
    # The slack keeps a rare class, absent by chance, from ruling a value out.
    sizes = np.minimum(((table + 0.25) / mix).min(1), most * table.sum(1))
    return np.minimum((sizes[:, None] * mix).round().astype(np.int64), table)


def _cross_table(suspects: np.ndarray, labels: np.ndarray) -> np.ndarray:
    table = np.zeros((suspects.max() + 1, labels.max() + 1), dtype=np.int64)
    np.add.at(table, (suspects, labels), 1)
    return table


def suspect_values(rows: Dataset, pattern: str | None, column: str | None, text_column: str) -> list[str]:
    """Name each row's value of a suspect as a reader would: "gender = F", "with 'reuters'" or "without 'reuters'"."""
    if (pattern is None) == (column is None):
        raise InvRatError("Name the suspect in one way: as a pattern, or as a column.")
    if column is not None:
        values = categories(rows, require_column(rows.column_names, column, "suspect_column", "the data"), "the data")
    else:
        pattern = str(getattr(pattern, "pattern", pattern))
        values = _matches(pattern, rows, text_column)
    groups = common_values(values, column)
    if len(set(groups)) < 2:
        name, flag = (f"Column {column!r}", "`suspect_column`") if column else (f"The pattern {pattern!r}", "`suspect`")
        found = "matches no text" if set(values) == {NO_MATCH} else "has no two values that are common"
        raise InvRatError(f"{name} {found}, so it cannot be a shortcut. Check {flag}.")
    if pattern is None:
        return [f"{column} = {group}" for group in groups]
    names = _match_names(pattern, groups)
    return [names[group] for group in groups]


def _match_names(pattern: str, groups: Sequence[str]) -> dict[str, str]:
    """Name what a pattern has matched. A match with nothing to read is named by the pattern, or its (?#comment)."""
    comment = _COMMENT.search(pattern)
    anything = comment[1] if comment else f"a match of '{pattern}'"
    matches = [match for match, _ in Counter(groups).most_common() if match not in (NO_MATCH, OTHER)]
    names = {match: f"with {match!r}" for match in matches}
    if len(matches) == 1 and (comment or not matches[0].strip()):
        names[matches[0]] = f"with {anything}"
    elif 0 < len(matches) <= MATCHES_NAMED and not comment:
        anything = " or ".join(map(repr, matches))
    return names | {NO_MATCH: WITHOUT + anything, OTHER: "with a rare match"}


def together(suspects: Sequence[Sequence[str]]) -> list[str]:
    """Return one value for each row's values of several suspects."""
    joined = [" and ".join(row) for row in zip(*suspects, strict=True)]
    if len(suspects) == 1:
        return joined
    return ["a rare mix of the suspects" if group == OTHER else group for group in common_values(joined, None)]


def can_be_taken_out(values: Sequence[object], labels: np.ndarray) -> bool:
    """Say whether enough rows set a suspect against the label for an offset to leave something to learn."""
    suspects = numbered(values)
    has_enough = neutral_counts(suspects, labels, 1.0).sum() >= max(MIN_NEUTRAL_ROWS, RARELY * len(labels))
    return bool(has_enough) and not _mostly_settles(suspects, labels)


def _mostly_settles(suspects: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether most rows have a value with only one label, as where a set of rows was collected for each label.

    Such rows teach nothing once the suspect is taken out, and the few others are no sample of them. A suspect that
    agrees with the label just as often, but has some exceptions under every value, is not so.
    """
    table = _cross_table(suspects, labels)
    totals = table.sum(0).clip(1)
    shares = table / totals  # of each class, so that a common class settles nothing by being common
    expected_exceptions = table.sum(1) * (1 - totals[shares.argmax(1)] / totals.sum())
    settles = ((table > 0).sum(1) == 1) & (expected_exceptions >= MIN_NEUTRAL_ROWS)
    return bool(shares[settles].sum() > MOST_SETTLED * shares.sum())


def common_values(values: Sequence[str | None], column: str | None) -> list[str]:
    """Merge the rare values. A column's many numbers are cut into ranges."""
    distinct = set(values) - {None}
    is_scale = column and len(distinct) > MAX_NUMBERS and all(number(value or "") is not None for value in distinct)
    bins, least = NUMBER_BINS if is_scale else None, min(MIN_VALUE_ROWS, len(values) // 20)
    return regroup(values, values, column or "", bins, least)


def _matches(pattern: str, rows: Dataset, text_column: str) -> list[str]:
    try:
        search = regex.compile(pattern, regex.IGNORECASE).search
        found = (search(text, timeout=SECONDS_PER_TEXT) for text in texts_of(rows, text_column))
        return [NO_MATCH if match is None else match[0].casefold()[:100] for match in found]
    except regex.error as error:
        raise InvRatError(f"`suspect` is not a regular expression: {error}. Put \\ before . ( [ ? + or *.") from error
    except TimeoutError as error:
        raise InvRatError(f"`suspect` took over {SECONDS_PER_TEXT} seconds on one text. Simplify it.") from error


def wordings(pattern: str, texts: Iterable[str], groups: Groups = None) -> list[str]:
    """Return what a pattern matches, with the rest of any word that it cuts; the commonest first.

    A ban is stored, so rare wordings are left out; and where those are more than a few, so are all.
    """
    find = regex.compile(getattr(pattern, "pattern", pattern), regex.IGNORECASE).finditer
    found, holders = Counter[str](), defaultdict[str, Holders](Holders)
    for text, group in with_groups(texts, groups):
        held = []
        for start, end in (match.span() for match in find(text) if match[0].strip()):
            words = _WORD.finditer(text, max(start - LONGEST_WORD, 0), end + LONGEST_WORD)
            edges = [
                start,
                end,
                *(edge for word in words if word.start() < end and start < word.end() for edge in word.span()),
            ]
            held.append(" ".join(text[min(edges) : max(edges)].lower().split()))
        for wording in dict.fromkeys(held):
            found[wording] += 1
            holders[wording].add(hash(copy_key(text)), group)
    shared = Counter({term: count for term, count in found.items() if holders[term].are_enough()})
    is_covered = shared.total() >= (1 - RARELY) * found.total()
    return [term for term, _ in shared.most_common()] if is_covered else []


def _draw(suspects: np.ndarray, labels: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Choose `counts[value, label]` rows of each kind at random."""
    cells = suspects * counts.shape[1] + labels
    order = np.lexsort((np.random.default_rng(seed).random(len(cells)), cells))
    sizes = np.bincount(cells)
    return order.argsort() - (sizes.cumsum() - sizes)[cells] < counts.ravel()[cells]


def infer_environments(
    dataset: Dataset, *, text_column: str = TEXT, label_column: str = LABEL, env_column: str = ENV, seed: int = 0
) -> Dataset:
    """Treat the easiest cues as the suspect, whether they are a shortcut or not. The log names them.

    As in EIIL (Creager, Jacobsen and Zemel 2021), a reference model's errors set the environments apart. Here it
    is a decision tree of a few leaves, since a model that also learnt the causes would put them under suspicion.
    """
    rows = labelled(dataset, label_column, "the data")
    return set_against_labels(rows, reference_leaves(rows, text_column, label_column), label_column, env_column, seed)


def reference_leaves(rows: Dataset, text_column: str, label_column: str) -> list[str]:
    """Fit a small tree on the easiest cues, and name each row's leaf by the cues on the way to it."""
    # Imported here, or whatever reads a file would wait for scikit-learn.
    from sklearn.feature_selection import chi2
    from sklearn.tree import DecisionTreeClassifier

    from ..cues.ngrams import find_cues

    labels = numbered(labels_of(rows, label_column))
    table = find_cues(texts_of(rows, text_column), max(MIN_VALUE_ROWS, len(rows) // 200))
    if not table.cues:
        raise InvRatError("No word is common enough to infer environments from. Add rows, or use `objective='rnp'`.")
    strongest = np.argsort(-np.nan_to_num(chi2(table.holds, labels)[0]), kind="stable")[:CANDIDATES]
    features = table.holds[:, strongest].toarray()

    def grow(leaves: int, least_gain: float) -> DecisionTreeClassifier:
        settings = {"min_samples_leaf": MIN_VALUE_ROWS, "class_weight": "balanced", "random_state": 0}
        return DecisionTreeClassifier(max_leaf_nodes=leaves, min_impurity_decrease=least_gain, **settings).fit(
            features, labels
        )

    best_gain = grow(2, 0).tree_.compute_feature_importances(normalize=False).sum()
    tree = grow(MAX_LEAVES, LAZINESS * best_gain)
    used = [table.cues[strongest[feature]] for feature in dict.fromkeys(tree.tree_.feature) if feature >= 0]
    if not used:
        raise InvRatError("No word predicts the label, so no environments can be inferred. Use `objective='rnp'`.")
    logger.warning(
        f"Inferring environments from the easiest cues, right in {tree.score(features, labels):.0%} of the rows: "
        f"{', '.join(f'the {cue.kind} {cue.text!r}' for cue in used)}. The model will learn to ignore them, so "
        "check that they are not what you want it to read."
    )
    paths: dict[int, list[str]] = {0: []}
    for node, feature in enumerate(tree.tree_.feature):  # a node comes before its children
        if feature >= 0:
            cue = table.cues[strongest[feature]]
            name = f"the {cue.kind} {cue.text!r}" if cue.is_placed else repr(cue.text)
            paths[tree.tree_.children_left[node]] = [*paths[node], WITHOUT + name]
            paths[tree.tree_.children_right[node]] = [*paths[node], f"with {name}"]
    return [" and ".join(paths[leaf]) for leaf in tree.apply(features).tolist()]
