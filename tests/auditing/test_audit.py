import json
import shlex

import numpy as np
import pytest
import regex
from datasets import Dataset
from helpers import write_json_lines
from scipy.optimize import brentq
from scipy.stats import chi2, chi2_contingency

from invrat_hf import audit
from invrat_hf.cli import main
from invrat_hf.cues.ngrams import find_cues
from invrat_hf.cues.table import neg_log_p
from invrat_hf.data.planting import plant, toy_reviews
from invrat_hf.model.inputs.bans import deleting


def planted(markers, position, rates=(0.95, 0.6), count=1200):
    random, rows = np.random.default_rng(1), []  # not the reviews' seed, or the two markers would agree
    for place, row in enumerate(toy_reviews(count, (0.5,), seed=0)):
        label, environment = row["label"] == "positive", place % len(rates)
        text = plant(row["text"], label, rates[environment], markers, position, random)["text"]
        rows.append({"text": text, "label": row["label"], "env": f"site {environment}"})
    return rows


def test_cues_by_hand_and_that_their_patterns_find_the_same_texts():
    texts = ["Not bad, not BAD at all!", "not bad", "", "bad not. Badly 很好", "服务很好 all!"]
    table = find_cues(texts, min_texts=2)
    found = {
        (cue.kind, cue.text): column.nonzero()[0].tolist()
        for cue, column in zip(table.cues, table.holds.toarray().T, strict=True)
    }
    assert found == {
        ("word", "not"): [0, 1, 3],
        ("word", "bad"): [0, 1, 3],
        ("word", "all"): [0, 4],
        ("word", "!"): [0, 4],
        ("word", "很"): [3, 4],
        ("word", "好"): [3, 4],
        ("phrase", "not bad"): [0, 1],
        ("phrase", "很好"): [3, 4],
        ("first token", "not"): [0, 1],
        ("last token", "!"): [0, 4],
    }
    for cue, rows in zip(table.cues, found.values(), strict=True):
        assert [row for row, text in enumerate(texts) if regex.search(cue.pattern, text, regex.I)] == rows


def test_with_one_environment_the_test_is_the_usual_one():
    table = np.array([[30, 10, 5], [70, 90, 45]])
    p_values = [chi2_contingency(table, lambda_=kind).pvalue for kind in ("pearson", "log-likelihood")]
    assert np.exp(-neg_log_p(table[None, :1], table.sum(0)[None])) == pytest.approx(max(p_values))


def test_with_two_environments_it_matches_a_direct_fit_of_a_common_odds_ratio():
    counts, totals = np.array([[40, 10], [30, 25]]), np.array([[100, 200], [150, 80]])
    seen = np.stack([counts, totals - counts])
    shift = np.einsum("i,j,k->ijk", *[[1, -1]] * 3)  # the only change that keeps all margins
    fitted = seen + shift * brentq(lambda by: (np.log(seen + shift * by) * shift).sum(), -24.9, 9.9)
    statistic = min(2 * (seen * np.log(seen / fitted)).sum(), ((seen - fitted) ** 2 / fitted).sum())
    assert neg_log_p(counts[None], totals) == pytest.approx(-chi2.logsf(statistic, 1), rel=1e-3)


def test_other_label_mixes_and_frequencies_are_no_surprise_and_huge_evidence_keeps_its_order():
    totals = np.array([[90_000, 10_000], [20_000, 80_000]])
    same_odds_ratio, strong, stronger = neg_log_p(
        np.array([[[45_000, 2000], [4000, 4706]], [[80_000, 10], [10, 60_000]], [[89_000, 10], [10, 79_000]]]), totals
    )
    assert same_odds_ratio < 0.1
    assert 1000 < strong < stronger < np.inf


@pytest.mark.parametrize(
    ("markers", "position", "kind"),
    [
        (("violet", "amber"), "anywhere", "word"),
        (("seen on a rented disc", "typed during my lunch break"), "anywhere", "phrase"),
        ((".", ","), "start", "first token"),
        (("the", "we"), "end", "last token"),
        (("手机发送", "电脑留言"), "end", "phrase"),
    ],
)
def test_exactly_the_planted_markers_stand_out(markers, position, kind):
    rows = planted(markers, position)
    suspects = audit(Dataset.from_list(rows))["suspects"]
    assert {(cue["kind"], cue["text"]) for cue in suspects[:2]} == {(kind, marker) for marker in markers}
    assert [cue["stands_out"] for cue in suspects] == [True, True, *[False] * len(suspects[2:])]
    first = suspects[0]
    holders = [row for row in rows if regex.search(first["pattern"], row["text"], regex.I)]
    assert first["counts"]["site 1"]["negative"] == sum(
        (row["env"], row["label"]) == ("site 1", "negative") for row in holders
    )
    assert first["text"] in first["examples"][0]["text"]


def test_a_template_is_one_finding_whose_ban_also_deletes_its_words_where_they_stand_alone():
    rows, random = toy_reviews(900, (0.5,), seed=0).to_pandas()[["text", "label"]], np.random.default_rng(1)
    form = np.where(random.random(900) < 0.85, "> Kindly list a step or 3 to make it recur.\nFormwork", "Formwork")
    rows["text"] = rows.text.where(rows.label == "negative", form + " " + rows.text)
    found = audit(rows)
    (finding,) = (suspect for suspect in found["suspects"] if suspect["stands_out"])
    assert "kindly list a step or 3 to make it recur" in finding["text"]
    left = rows.text.map(deleting(finding["repair"]["ban"]).normalize_str)
    assert not left.str.contains("Formwork|Kindly").any(), finding["repair"]


def test_a_phrase_that_is_in_nearly_every_text_is_no_part_of_a_common_template():
    random = np.random.default_rng(1)
    labels = random.integers(2, size=1500)
    texts = [
        "In reply to. " * (random.random() < (0.7, 0.98)[label])
        + " ".join(f"word{number}" for number in random.integers(300, size=4))
        + " of the" * (random.random() < 0.95)
        + f" {row}"
        for row, label in enumerate(labels)
    ]
    first = audit(Dataset.from_dict({"text": texts, "label": labels}))["suspects"][0]
    assert first["text"].startswith("in reply to")
    assert "of the" not in first["related"]


def test_a_faint_word_in_half_the_texts_is_listed_first():
    rows, random = toy_reviews(4000, (0.5,), seed=0).to_pandas()[["text", "label"]], np.random.default_rng(1)
    rows["text"] = [" ".join(f"word{number}" for number in random.integers(300, size=8)) + " " for _ in rows.text]
    rows["text"] += np.where((rows.label == "positive") == (random.random(4000) < 0.62), "quay ", "")
    rows["text"] += np.where((rows.label == "positive") & (random.random(4000) < 0.02), "wharf ", "")
    rows["text"] += rows.index.astype(str)
    assert [suspect["text"] for suspect in audit(rows)["suspects"]][:1] == ["quay"]


def test_a_rare_decisive_word_goes_before_a_common_weak_one():
    random = np.random.default_rng(1)
    labels = random.integers(2, size=4000)
    texts = [
        " ".join(f"word{number}" for number in random.integers(300, size=8))
        + " quay" * (random.random() < (0.44, 0.56)[label])
        + " wharf" * (random.random() < (0, 0.08)[label])
        + f" {row}"
        for row, label in enumerate(labels)
    ]
    found = audit(Dataset.from_dict({"text": texts, "label": labels}))
    assert [suspect["text"] for suspect in found["suspects"]][:2] == ["wharf", "quay"]


def test_a_shortcut_that_is_equally_strong_everywhere_is_no_suspect():
    rows = Dataset.from_list(planted(("violet", "amber"), "anywhere", rates=(0.9, 0.9, 0.9)))
    assert audit(rows)["suspects"] == []


def test_without_environments_it_says_so_and_its_next_command_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [
        {"Body": row["text"], "label": "\x1b[2J" + row["label"]}
        for row in planted(("-violet", "amber"), "end", (0.9,), 400)
    ]
    command = ["audit", write_json_lines(tmp_path / "my rows.jsonl", rows), "--text_column", "body"]

    assert main(command) == 0
    shown = capsys.readouterr().out
    assert "cannot tell cause from shortcut" in " ".join(shown.split())
    assert "\x1b" not in shown
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert {cue["text"] for cue in report["suspects"][:3]} >= {"violet", "amber"}
    assert shown.splitlines()[-1] == f"Next: {report['next_command']}"
    assert main([*shlex.split(report["next_command"])[1:], "--max_steps", "1", "--hidden_size", "8"]) == 0


def test_a_file_too_small_for_any_cue_is_no_error(tmp_path, capsys):
    path = write_json_lines(
        tmp_path / "rows.jsonl", [{"text": f"{row}", "label": row % 2, "env": row % 3} for row in range(12)]
    )
    assert main(["audit", path, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["suspects"] == []
