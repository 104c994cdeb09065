import gzip
import zipfile

import pytest
import torch
from helpers import FAMILIES, TEXTS, encode, make_model, make_trainer, reviews, subword_tokenizer, tiny_transformer
from torch import nn
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel, pipeline
from transformers.modeling_outputs import BaseModelOutput

from invrat_hf import InvRatError, InvRatModel
from invrat_hf.model.encoders import word_vectors
from invrat_hf.model.encoders.gru import GRUEncoder, GRUEncoderConfig

GLOVE = "soup 1 2 3\nSuperb 4 5 6\n. . . 0 0 1\nunseen 7 8 9\n"


def vector(model, word, player="predictor"):
    table = getattr(model, player).trunk.encoder.get_input_embeddings()
    return table.weight[model.tokenizer.convert_tokens_to_ids(word)].tolist()


def test_gru_on_padded_rows_equals_a_bidirectional_gru_on_each_row():
    encoder = GRUEncoder(GRUEncoderConfig(embedding_size=3, hidden_size=8))
    reference = nn.GRU(3, 4, bidirectional=True)
    backwards = {f"{name}_reverse": value for name, value in encoder.backwards.state_dict().items()}
    reference.load_state_dict(encoder.forwards.state_dict() | backwards)
    inputs, lengths = torch.randn(3, 5, 3), torch.tensor([5, 1, 3])

    states = encoder(inputs, (torch.arange(5) < lengths[:, None]).long()).last_hidden_state

    for row, length in enumerate(lengths):
        torch.testing.assert_close(states[row, :length], reference(inputs[row, :length])[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_unit_is_read_as_the_encoder_would_read_it_alone(family):
    model = make_model(family)
    encoder = model.predictor.trunk.encoder
    alone = encode(model, ["the soup"])
    features = encoder(alone["input_ids"]).last_hidden_state[0, 1:-1].amax(0)

    torch.testing.assert_close(model(**alone).logits[0], model.predictor.head(features))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_encoder_folder_gives_its_weights_to_every_player_and_trains(family, tmp_path):
    encoder = tiny_transformer(family)
    encoder.save_pretrained(tmp_path)
    subword_tokenizer(family).save_pretrained(tmp_path)

    model = InvRatModel.from_encoder(str(tmp_path), num_labels=2, num_environments=2, shared_trunk=False)

    for player in (model.generator, model.predictor, model.aware_predictor):
        torch.testing.assert_close(player.trunk.encoder.state_dict(), encoder.state_dict())
    before = vector(model, "s", "generator")
    make_trainer(tmp_path / "out", model).train()
    assert vector(model, "s", "generator") != before


def test_the_real_tiny_bert(tmp_path):
    name = "google/bert_uncased_L-2_H-128_A-2"
    try:
        AutoConfig.from_pretrained(name)
    except OSError:
        pytest.skip("the Hub cannot be reached")
    model = InvRatModel.from_encoder(name, num_labels=2, num_environments=2)
    trainer = make_trainer(tmp_path, model)
    trainer.train()
    trainer.save_model()

    text = "Unbelievably good, I'd say. " * 150  # far past 512 pieces
    result = pipeline("rationale-extraction", model=str(tmp_path))(text)

    assert result["rationale"]
    assert {span["text"] for span in result["rationale"]} <= {"Unbelievably good,", "I'd say."}
    assert pipeline("rationale-extraction", model=str(tmp_path))("[SEP]")["rationale"][0]["text"] == "[SEP]"


@pytest.mark.parametrize("form", ["plain", "gzip", "zip", "zip member", "word2vec header", "hub"])
def test_word_vectors_are_read_from(form, tmp_path, monkeypatch):
    path = source = tmp_path / "vectors"
    path.write_text("4 3\n" * (form == "word2vec header") + GLOVE)
    if form == "gzip":
        path.write_bytes(gzip.compress(GLOVE.encode()))
    elif form.startswith("zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("3d.txt", GLOVE)
            if form == "zip member":
                archive.writestr("1d.txt", "soup 0\n")
                source = f"{path}::3d.txt"
    elif form == "hub":
        source = "owner/vectors/en/3d.txt"
        monkeypatch.setattr(word_vectors, "hf_hub_download", lambda *at: {("owner/vectors", "en/3d.txt"): path}[at])

    model = make_model(embeddings=source)

    assert vector(model, "soup") == vector(model, "soup", "generator") == [1, 2, 3]
    assert vector(model, "superb") == [4, 5, 6]
    assert vector(model, "unseen") == [7, 8, 9]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"soup 1 2 3\nthe 1 2\n", "Line 2 .* too few numbers"),
        (b"soup 1 nan 3\n", "Line 1 .* finite numbers"),
        (b"1 2\nsoup \x80\x81\x00\x3f \x00\x00\x80\xbf\n", "Line 2"),
        (gzip.compress(GLOVE.encode(), mtime=0)[:-12], "damaged"),
        (b"", "no word"),
        (None, "not a file here"),
    ],
)
def test_bad_word_vectors_are_explained(content, message, tmp_path):
    if content is not None:
        (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(InvRatError, match=message):
        make_model(embeddings=tmp_path / "vectors.txt")


def test_a_zip_of_several_files_asks_which(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w") as archive:
        archive.writestr("50d.txt", GLOVE)
        archive.writestr("100d.txt", GLOVE)
    with pytest.raises(InvRatError, match=r"50d.txt, 100d.txt.*glove.zip::NAME"):
        make_model(embeddings=tmp_path / "glove.zip")


def test_the_gru_borrows_an_encoders_table_and_tokenizer(tmp_path):
    encoder = tiny_transformer("bert")
    encoder.save_pretrained(tmp_path)
    subword_tokenizer("bert").save_pretrained(tmp_path)

    model = make_model(embeddings=tmp_path)

    assert model.tokenizer.tokenize("dreadful") == ["dread", "##ful"]
    theirs, ours = (part.get_input_embeddings().weight for part in (encoder, model.predictor.trunk.encoder))
    torch.testing.assert_close(ours / ours.std(), theirs / theirs.std())


def test_frozen_vectors_stay_frozen_after_reloading(tmp_path):
    make_model(freeze_embeddings=True).save_pretrained(tmp_path)
    model = InvRatModel.from_pretrained(tmp_path)
    model.tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    before = vector(model, "the")

    make_trainer(tmp_path / "out", model, weight_decay=0.1).train()

    assert vector(model, "the") == before


def test_the_word_tokenizer_reloads_and_treats_special_tokens_as_text(tmp_path):
    InvRatModel.from_encoder(texts=TEXTS * 10).save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)

    assert tokenizer.tokenize("The CAFÉ, 服务 zzz") == ["the", "café", ",", "服", "务", "[UNK]"]
    assert tokenizer.pad_token_id not in tokenizer("[PAD]")["input_ids"]


class BagConfig(PreTrainedConfig):
    model_type = "test-bag"
    vocab_size: int = 2
    hidden_size: int = 6


class Bag(PreTrainedModel):
    config_class = BagConfig

    def __init__(self, config):
        super().__init__(config)
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.post_init()

    def forward(self, inputs_embeds, attention_mask):
        return BaseModelOutput(last_hidden_state=inputs_embeds.tanh())


def test_an_encoder_of_ones_own_trains_saves_and_loads(tmp_path):
    AutoConfig.register(BagConfig.model_type, BagConfig)
    AutoModel.register(BagConfig, Bag)
    tokenizer = subword_tokenizer("bert")
    model = InvRatModel.from_encoder(Bag(BagConfig(vocab_size=len(tokenizer))), tokenizer=tokenizer, num_labels=2)
    make_trainer(tmp_path, model, reviews()).train()
    model.eval().save_pretrained(tmp_path)

    loaded = AutoModel.from_pretrained(tmp_path)

    assert isinstance(loaded.predictor.trunk.encoder, Bag)
    torch.testing.assert_close(loaded(**encode(model, TEXTS)).logits, model(**encode(model, TEXTS)).logits)
