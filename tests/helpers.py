"""Tiny encoders, data and models, all made on the spot."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
import transformers
from datasets import Dataset, Image
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from invrat_hf import InvRatModel, InvRatTrainer, InvRatTrainingArguments
from invrat_hf.data.planting import toy_reviews

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
TEXTS = [
    "The soup was dreadful, but we adored the terrace. It is next to the old market; the bus stops near the park!",
    "  Superb.  ",
    'I don\'t think (honestly) that the café was disappointing... "Lovely", my parents said 😀',
    "这家餐厅的服务很好，但是咖啡太苦了。我们下次还会再来。",
    "we walked there from the station and afterwards two colleagues went to the museum and the harbour and the river",
    "",
]
FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta"]
ENCODERS = ["gru", *FAMILIES]
POSITIONS = 20  # so few that several of TEXTS need windows


@cache
def reviews(count=48):
    return toy_reviews(count, (0.9, 0.6), seed=0).select_columns(["text", "label", "env"])


def ticket_rows(count, seed=0):
    """The `tags` follow from the text. The `label` follows from it, the title and the days, with the chance `truth`."""
    random, rows = np.random.default_rng(seed), []
    complaints = {
        "billing": ["The invoice is wrong.", "I was charged twice."],
        "delivery": ["The parcel never came.", "The courier lost it."],
        "login": ["My password is refused.", "The account is locked."],
    }
    for _ in range(count):
        tags = [tag for tag, rate in zip(complaints, (0.4, 0.3, 0.15), strict=True) if random.random() < rate]
        text = " ".join(
            [
                "Hello there.",
                *(random.choice(complaints[tag]) for tag in tags),
                f"Order {random.integers(999)}.",
                "Thanks.",
            ]
        )
        is_angry, days = random.random() < 0.4, int(random.integers(30))
        truth = 1 / (1 + np.exp(2.5 - 3 * ("billing" in tags) - 3 * is_angry - (days - 15) / 5))
        rows.append(
            {
                "text": text,
                "title": f"{'Furious' if is_angry else 'Question'} about order {random.integers(9999)}",
                "days": days,
                "plan": random.choice(["free", "pro"]).item(),
                "tags": tags if random.random() > 0.03 else [],
                "label": "urgent" if random.random() < truth else "routine",
                "truth": truth,
            }
        )
    return pandas.DataFrame(rows)


def corpus():
    return reviews()["text"][:] + TEXTS * 2


@cache
def subword_tokenizer(family):
    """A tokenizer with the family's own algorithm, and so few entries that most words are in pieces."""
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    options = {"special_tokens": special, "show_progress": False}
    if family == "roberta":
        backend = Tokenizer(models.BPE())
        backend.pre_tokenizer, backend.decoder = (
            pre_tokenizers.ByteLevel(add_prefix_space=False),
            decoders.ByteLevel(),
        )
        trainer = trainers.BpeTrainer(vocab_size=330, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **options)
        backend.train_from_iterator(corpus(), trainer)
    else:
        letters = sorted(set("".join(corpus()) + "".join(corpus()).lower()) - {" "})
        words = ["the", "was", "we", "soup", "dread", "super"]
        if family == "xlm-roberta":
            pieces = [*special, "▁", *letters, *(f"▁{word}" for word in words), "ful", "服务"]
            backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
            backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        else:
            pieces = [*special, *letters, *words, *(f"##{piece}" for piece in [*letters, "ful"])]
            backend = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="<unk>"))
            backend.normalizer, backend.decoder = normalizers.BertNormalizer(), decoders.WordPiece()
            backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    names = dict(zip(["cls_token", "pad_token", "sep_token", "unk_token"], special, strict=True))
    names["mask_token"] = names["unk_token"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names)


def tiny_transformer(family, auto_class=transformers.AutoModel, **settings):
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    if family == "distilbert":
        shape = {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 16}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(subword_tokenizer(family if family in FAMILIES else "bert")),
        pad_token_id=1,
        initializer_range=0.5,
        **shape | {"max_position_embeddings": POSITIONS} | settings,
    )
    return auto_class.from_config(config)


def sentence_modules(*after_pooling):
    kinds = ["Transformer", "Pooling", *after_pooling]
    return [
        {"path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(kinds)
    ]


def sentence_encoder(folder, files, family="bert"):
    """Save a tiny encoder with these files of Sentence Transformers, and weights for any Dense module among them."""
    torch.manual_seed(0)
    tiny_transformer(family, max_position_embeddings=64).save_pretrained(folder)
    subword_tokenizer(family).save_pretrained(folder)
    for name, content in files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content))
        if "Dense" in name:
            layer = torch.nn.Linear(content["in_features"], content["out_features"], content.get("bias", True))
            save_file(layer.state_dict(prefix="linear."), path.with_name("model.safetensors"))
    return folder


def make_model(encoder="gru", **settings):
    """An untrained model whose heads are large enough for its outputs to depend visibly on the text."""
    torch.manual_seed(0)
    settings = {"num_labels": 2} | settings
    if encoder == "gru":
        model = InvRatModel.from_encoder(texts=corpus(), hidden_size=8, **settings)
    else:
        model = InvRatModel.from_encoder(tiny_transformer(encoder), tokenizer=subword_tokenizer(encoder), **settings)
    for head in (model.generator.head, model.predictor.head):
        torch.nn.init.normal_(head.weight)
    if model.config.sampler == "penalty":  # put the threshold among the scores
        scores = model(**encode(model, TEXTS[:1])).rationale_scores
        model.generator.head.bias.data -= scores[scores > 0].median().logit(1e-6) + 0.01
    if model.config.sampler in ("threshold", "window"):  # untrained, the bar may be below every score
        model.sampler.bar.fill_(100)
    return model


@cache
def table(count=120):
    """Whole numbers, measurements with gaps, and a category. The label follows the age alone."""
    random = np.random.default_rng(0)
    ages = random.integers(18, 80, count)
    return Dataset.from_dict(
        {
            "age": ages,
            "income": [None if draw < -1 else round(3e4 + 5e3 * draw, 2) for draw in random.normal(size=count)],
            "colour": random.choice(["red", "green", "blue"], count),
            "noise": random.normal(size=count),
            "label": np.where(ages > 48, "old", "young"),
            "env": ["a", "b"] * (count // 2),
        }
    )


@cache
def images(count=40):
    """8 by 12 pixels of noise. The label says whether the last patch is bright."""
    pixels = np.random.default_rng(0).integers(90, size=(count, 8, 12), dtype=np.uint8)
    pixels[::2, 4:, 8:] += 160
    columns = {
        "image": [Image().encode_example(picture) for picture in pixels],
        "label": (["lit", "dark"] * count)[:count],
    }
    return Dataset.from_dict(columns | {"env": (list("aabb") * count)[:count]}).cast_column("image", Image())


def table_model(**settings):
    return _array_model("mlp", table(), {"rows": table()}, settings)


def image_model(**settings):
    return _array_model("cnn", images(), {"images": images()["image"]}, settings)


def _array_model(encoder, rows, inputs, settings):
    """Untrained, but with its imputer fitted."""
    torch.manual_seed(0)
    names = {} if "classifier" in settings else {"id2label": dict(enumerate(sorted(set(rows["label"]))))}
    model = InvRatModel.from_encoder(encoder, **inputs | {"hidden_size": 16} | names | settings)
    for weight in model.generator.head.parameters():
        torch.nn.init.normal_(weight)
    return fit_imputer(model, inputs.get("images", rows))


def fit_imputer(model, inputs):
    units, _ = model.find_units(**model.processor(list(inputs)))
    model.imputer.fit(units.inputs[units.readable] if model.config.kind == "text" else units.inputs)
    return model


def make_trainer(folder, model=None, train_dataset=None, trainer_options=None, **arguments):
    defaults = {"max_steps": 2, "per_device_train_batch_size": 8, "validation_share": 0, "save_strategy": "no"}
    args = InvRatTrainingArguments(str(folder), use_cpu=True, disable_tqdm=True, **(defaults | arguments))
    rows = reviews() if train_dataset is None else train_dataset
    return InvRatTrainer(model or make_model(), args, train_dataset=rows, **(trainer_options or {}))


def frozen_model(encoder="bert", **settings):
    """Untrained, over a tiny frozen transformer or over n-grams alone."""
    torch.manual_seed(0)
    if encoder == "ngrams":
        return InvRatModel.from_encoder(encoder, texts=corpus(), num_labels=2, **settings)
    start = {"tokenizer": subword_tokenizer(encoder), "freeze_encoder": True, "num_labels": 2}
    return InvRatModel.from_encoder(tiny_transformer(encoder), **start | settings)


def tiny_vision(family="vit"):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.AutoConfig.for_model(family, patch_size=4, image_size=32, initializer_range=0.1, **shape)
    return transformers.AutoModel.from_config(config)


def photograph_model(family="vit", **settings):
    """Untrained, over a tiny vision transformer that sees 4 by 4 patches."""
    return InvRatModel.from_encoder(tiny_vision(family), images=[], image_size=16, num_labels=2, **settings)


def pair_rows(count=60):
    """Two remarks that differ in their verdict, and the pair names the one that counts."""
    random, rows = np.random.default_rng(0), []
    for number in range(count):
        things, verdicts = (
            random.permutation(["soup", "room", "waiter", "music"])[:2],
            random.permutation(["superb", "awful"]),
        )
        remarks = [f"The {thing} was {verdict}." for thing, verdict in zip(things, verdicts, strict=True)]
        text, asked = f"Visit {number}. {' '.join(remarks)}", random.integers(2)
        span = [text.index(remarks[asked]), text.index(remarks[asked]) + len(remarks[asked])]
        rows.append({"text": text, "text_pair": f"the {things[asked]}", "label": verdicts[asked], "rationale": [span]})
    return pandas.DataFrame(rows)


def pair_model(family="bert", **settings):
    torch.manual_seed(0)
    encoder = tiny_transformer(family, max_position_embeddings=128)
    start = {"tokenizer": subword_tokenizer(family), "freeze_encoder": True, "reads_pairs": True, "num_labels": 2}
    return InvRatModel.from_encoder(encoder, **start | settings)


def fitted(model, folder, rows=None, **arguments):
    make_trainer(folder, model, rows, **arguments).train()
    return model.eval()


def unit_vectors(model, inputs):
    """What a frozen encoder makes of each unit."""
    units, trunk = model.find_units(**model.processor(inputs))[0], model.predictor.trunk
    return trunk.vectors(*trunk.unit_tokens(units), int(units.present.sum()))[0]


def encode(model, texts):
    return model.tokenizer(texts, padding=True, return_tensors="pt")


def snapshot(model):
    """Each player's weights and buffers, as one vector."""
    return {
        player: torch.cat([value.flatten().float() for part in parts for value in part.state_dict().values()])
        for player, parts in model.players().items()
        if parts
    }


def write_json_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def close(text, tolerance=1e-4):
    """JSON whose floats equal any within the tolerance."""
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), abs=tolerance))
