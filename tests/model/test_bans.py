import pytest
import torch
from helpers import encode, fitted, frozen_model, make_model, reviews
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer, pipeline

from invrat_hf import InvRatError, explain, train
from invrat_hf.model.inputs.bans import deleting

BANS = ["soup", "old market", "café", "服务"]


@pytest.mark.parametrize(
    ("terms", "text", "left"),
    [
        (["he"], "He said: the theme, HE! (he) she", " said: the theme,! she"),
        (["New York"], "in new-york, NEW  YORK and York", "in, and York"),
        (["café"], "a CAFÉ, a cafe\u0301, cafés", "a, a, cafés"),
        (["服务"], "这家的服务很好", "这家的很好"),
        (["c++", "a.b"], "c++ and axb and a.b", " and axb and"),
        (["don't"], "I don’t go", "I go"),
        (["José"], "a Jose, a JOSÈ, a Jo\u00adsé, a josh", "a, a, a, a josh"),
        (["lodz", "Άρης"], "to Łódź with ΑΡΗΣ", "to with"),
        (["istanbul", "Iğdır"], "in İSTANBUL, ıstanbul, IĞDIR and igdir", "in,, and"),
        (["STRASSE", "größe"], "die Straße, die GRÖSSE", "die, die"),
        (["reuters"], "so Reuters1 and reuters², 2reuters or Reutersᵃ; reutersx", "so and, or; reutersx"),
        (["3", "कम"], "3 and 33 and 3rd; कम काम कमी", " and 33 and 3rd; काम कमी"),
    ],
)
def test_a_ban_deletes_whole_words_whatever_their_case_and_neighbours(terms, text, left):
    assert deleting(terms).normalize_str(text) == left


@pytest.fixture(scope="module", params=["gru", "roberta", "xlm-roberta", "frozen", "ngrams"])
def folder(request, tmp_path_factory):
    folder, encoder = tmp_path_factory.mktemp("banned"), request.param
    if encoder in ("frozen", "ngrams"):
        model = fitted(frozen_model("bert" if encoder == "frozen" else encoder, banned_terms=BANS), folder)
    else:
        model = make_model(encoder, banned_terms=BANS)
    model.save_pretrained(folder)
    return folder


def test_swapping_banned_terms_changes_no_probability_and_offsets_point_into_the_callers_text(folder):
    texts = [f"The {term} was superb, and we adored the {term}." for term in ("SOUP", "old market", "Café", "terrace")]
    *banned, ordinary = results = pipeline("rationale-extraction", model=str(folder))(texts)

    assert all(result["score"] == pytest.approx(banned[0]["score"], abs=1e-6) for result in banned)
    assert ordinary["score"] != banned[0]["score"]
    for text, result in zip(texts, results, strict=True):
        assert result["rationale"]
        assert all(text[span["start"] : span["end"]] == span["text"] for span in result["rationale"])
    assert not any("SOUP" in span["text"] for span in banned[0]["rationale"])


def test_every_way_of_running_the_saved_model_has_the_bans(folder):
    texts = ["The soup was superb.", "The was superb."]
    model, alone = AutoModel.from_pretrained(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    torch.testing.assert_close(*model(**encode(model, texts)).logits)
    for first, second in (AutoTokenizer.from_pretrained(folder)(texts).input_ids, [alone.encode(t).ids for t in texts]):
        assert first == second


def test_training_tells_of_a_ban_that_matches_nothing_and_of_the_texts_that_bans_empty(tmp_path, caplog):
    (tmp_path / "terms.txt").write_text("\ufeffSoup\r\n\r\nzeppelin\r\n", encoding="utf-8")
    rows = reviews().to_pandas()
    rows.loc[:4, "text"] = "Soup!"

    model = train(rows, ban=["terrace"], ban_file=str(tmp_path / "terms.txt"), max_steps=1)

    assert model.config.banned_terms == ["terrace", "Soup", "zeppelin"]
    assert "'zeppelin' matches no training text" in caplog.text
    assert "leave 5 of the" in caplog.text
    assert explain(model, ["soup"])[0]["rationale"] == []


def test_a_term_that_a_column_beside_the_text_has_is_refused():
    rows = reviews().to_pandas().assign(source=["REUTERS UK", "blog"] * 24)
    with pytest.raises(InvRatError, match="'source' has the value 'REUTERS UK'"):
        train(rows, feature_columns=["source"], ban=["reuters"])


def test_too_many_terms_are_refused_before_the_rows_are_read():
    with pytest.raises(InvRatError, match="limit is 5,000"):
        train("absent.csv", ban=[f"term{number}" for number in range(5001)])


@given(
    st.lists(st.lists(st.text("abc", min_size=1, max_size=3), min_size=1, max_size=2), min_size=1, max_size=8),
    st.data(),
)
def test_many_terms_delete_the_longest_phrase_at_each_word(terms, data):
    words, left = data.draw(st.lists(st.text("abc", min_size=1, max_size=3), max_size=10)), []
    text = " ".join(words)
    while words:
        length = max((len(term) for term in terms if words[: len(term)] == term), default=0)
        left, words = left + words[: not length], words[length or 1 :]
    assert deleting(map(" ".join, terms)).normalize_str(text).split() == left
