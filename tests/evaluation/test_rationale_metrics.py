import json
import re

import pytest
from helpers import make_model, write_json_lines

from invrat_hf.cli import main
from invrat_hf.evaluation import aopc, auprc, comprehensiveness, iou_f1, modules, sufficiency, token_mask, token_scores
from invrat_hf.evaluation.rationales import loud_words
from invrat_hf.evaluation.scoring import faithfulness

MASKS, GOLD_MASKS = [[1, 1, 0, 0], [0, 0], [1, 1]], [[1, 0, 1, 1], [1, 0], [1, 1]]
SPANS, GOLD_SPANS = [[[0, 4], [10, 12], [20, 21]], []], [[[0, 2], [9, 14]], [[3, 5], [6, 7]]]
FULL, EDITED = [[0.9, 0.1], [0.3, 0.7]], [[0.4, 0.6], [0.2, 0.8]]


def test_token_scores_by_hand():
    assert token_scores(MASKS, GOLD_MASKS) == pytest.approx(
        {
            "token_precision": 3 / 4,
            "token_recall": 3 / 6,
            "token_f1": 0.6,
            "token_macro_precision": (1 / 2 + 0 + 1) / 3,
            "token_macro_recall": (1 / 3 + 0 + 1) / 3,
            "token_macro_f1": (0.4 + 0 + 1) / 3,
        }
    )


def test_a_token_is_marked_if_a_span_touches_it():
    assert token_mask("Fine soup, 很好!", [[2, 5], {"start": 12, "end": 13}]) == [1, 0, 0, 0, 1, 0]


def test_iou_f1_by_hand():
    assert iou_f1(SPANS, GOLD_SPANS) == pytest.approx(2 / (3 + 4))  # 2/4 is a hit and 2/5 is not
    assert iou_f1([[]], [[]]) == 0


def test_auprc_by_hand():
    scores, gold = [[0.9, 0.8, 0.7, 0.1], [0.5, 0.5], [0.3]], [[1, 0, 1, 0], [0, 1], [0]]
    assert auprc(scores, gold) == pytest.approx(((1 + 2 / 3) / 2 + 1 / 2) / 2)


def test_falls_in_probability_by_hand():
    assert comprehensiveness(FULL, EDITED) == sufficiency(FULL, EDITED) == pytest.approx((0.5 - 0.1) / 2)
    assert aopc(FULL, [EDITED, FULL]) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("module", "predictions", "references", "expected"),
    [
        (modules.TokenScores, MASKS, GOLD_MASKS, ("token_f1", 0.6)),
        (modules.IouF1, SPANS, GOLD_SPANS, ("iou_f1", 2 / 7)),
        (modules.AUPRC, [[0.9, 0.8, 0.7]], [[0, 1, 0]], ("auprc", 0.5)),
        (modules.Comprehensiveness, EDITED, FULL, ("comprehensiveness", 0.2)),
        (modules.Sufficiency, EDITED, FULL, ("sufficiency", 0.2)),
        (modules.AOPC, list(zip(EDITED, FULL, strict=True)), FULL, ("aopc", 0.1)),
    ],
)
def test_the_evaluate_modules(module, predictions, references, expected, tmp_path):
    scores = module(cache_dir=str(tmp_path)).compute(predictions=predictions, references=references)
    assert scores[expected[0]] == pytest.approx(expected[1])


def test_a_model_that_needs_exactly_its_rationale_is_faithful_and_a_random_selection_is_not():
    def extract(texts, **_):
        for text in texts:
            spans = [{"start": match.start(), "end": match.end(), "score": 1} for match in re.finditer("superb", text)]
            chance = 0.9 if spans else 0.5
            yield {"probabilities": {"pos": chance, "neg": 1 - chance}, "rationale": spans, "units": spans}

    scores = faithfulness(extract, ["we found the soup superb, all in all."] * 400)

    assert [scores[name] for name in ("comprehensiveness", "aopc_comprehensiveness")] == pytest.approx([0.4, 0.4])
    assert scores["sufficiency"] == scores["aopc_sufficiency"] == 0
    assert scores["random_comprehensiveness"] == pytest.approx(0.4 / 10, abs=0.02)  # one of ten tokens


@pytest.mark.parametrize("unit", ["phrase", "word"])
def test_evaluate_scores_gold_spans_beside_a_random_selection(unit, tmp_path, capsys):
    make_model(unit=unit, sparsity=0.3).save_pretrained(tmp_path / "model")
    rows = [{"text": "we walked there, the soup was superb, we adored the terrace.", "label": 0}] * 200
    command = [str(tmp_path / "model"), write_json_lines(tmp_path / "rows.jsonl", rows)]
    assert main(["explain", *command]) == 0
    marked = [[span["start"], span["end"]] for span in json.loads(capsys.readouterr().out.splitlines()[0])["rationale"]]
    write_json_lines(tmp_path / "rows.jsonl", [row | {"rationale": marked} for row in rows])

    assert main(["evaluate", *command, "--faithfulness_rows", "2"]) == 0

    captured = capsys.readouterr()
    scores, mask = json.loads(captured.out), token_mask(rows[0]["text"], marked)
    assert scores["token_f1"] == scores["iou_f1"] == scores["auprc"] == 1
    assert scores["random_token_f1"] == pytest.approx(sum(mask) / len(mask), abs=0.07)
    assert "random_aopc_sufficiency" in scores
    assert "WARNING: The selection hardly depends on the text" in captured.err


@pytest.mark.parametrize(("shares", "loud"), [([1, 4, -2, 0.5], [1, 4]), ([-1, -5], []), ([], [])])
def test_loud_words_speak_for_the_answer_and_reach_the_mean(shares, loud):
    rationale = [{"words": [{"share": share}]} for share in shares] + [{"text": "of a model with no shares"}]
    assert [word["share"] for word in loud_words(rationale)] == loud
