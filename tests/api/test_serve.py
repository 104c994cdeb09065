"""The server, on loopback."""

import base64
import io
import json
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from unittest.mock import patch

import pytest
from helpers import (
    ROOT,
    TEXTS,
    close,
    fitted,
    frozen_model,
    image_model,
    images,
    pair_model,
    pair_rows,
    table,
    ticket_rows,
)
from loopback_server import serving
from PIL import Image

from invrat_hf import train
from invrat_hf.cli import main
from invrat_hf.data.layouts import png

ROW = {"age": 61, "income": None, "colour": "red", "noise": 0.5}
PICTURE = png(images()[0]["image"])


def ask(port, body=None, path="/", headers=None):
    """Return the status, and the answer's JSON."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, tickets = tmp_path_factory.mktemp("served"), ticket_rows(150)
    return {
        "text": fitted(frozen_model(), folder),
        "labels": train(tickets[["text", "tags"]], label_column="tags", encoder="ngrams"),
        "pair": fitted(pair_model(), folder, pair_rows(30), objective="rnp"),
        "record": train(tickets, feature_columns=["title", "days"], encoder="ngrams"),
        "table": train(table().remove_columns("env")),
        "image": image_model(),
    }


INPUTS = {
    "text": [*TEXTS, "Half \ud83d an emoji."],
    "labels": ["The invoice is wrong. The parcel never came.", "Thanks."],
    "pair": pair_rows(3)[["text", "text_pair"]].to_dict("records"),
    "record": ticket_rows(3, seed=1)[["text", "title", "days"]].to_dict("records"),
    "table": [ROW, ROW | {"age": "23", "colour": "mauve"}],
    "image": [PICTURE],
}


@pytest.mark.parametrize("kind", INPUTS)
def test_every_kind_of_input_gets_the_pipelines_results(kind, models):
    inputs = INPUTS[kind]
    sent = [base64.b64encode(own).decode() if isinstance(own, bytes) else own for own in inputs]
    with serving(models[kind]) as (port, extract):
        assert ask(port, {"inputs": sent}) == (200, extract(inputs))
        assert ask(port, {"inputs": sent[0]}) == (200, extract(inputs[:1]))
        assert ask(port, {"inputs": sent, "parameters": {"all_units": True}}) == (200, extract(inputs, all_units=True))
        assert ask(port, {"inputs": []}) == (200, [])
        assert len(ask(port, {"inputs": sent}, "/highlight")[1]) == len(sent)


def test_a_table_may_come_by_columns_and_an_image_as_a_file_or_a_data_address(models):
    with serving(models["table"]) as (port, extract):
        columns = {name: [row[name] for row in INPUTS["table"]] for name in ROW}
        assert ask(port, {"inputs": {"data": columns}}) == (200, extract(INPUTS["table"]))
    with serving(models["image"]) as (port, extract):
        assert ask(port, PICTURE, headers={"Content-Type": "image/png"}) == (200, extract([PICTURE]))
        address = f"data:image/png;base64,{base64.encodebytes(PICTURE).decode()}"
        _, (result,) = ask(port, {"inputs": [address], "parameters": {"overlay": True}})
        overlay = Image.open(io.BytesIO(base64.b64decode(result["overlay"].partition(",")[2])))
        assert overlay.tobytes() == extract(PICTURE, overlay=True)["overlay"].tobytes()


MISTAKES = {
    "text": [
        (b"{", 400, "not JSON"),
        (b"\xff\x00\xfe", 400, "not JSON"),
        (b"[" * 40_000, 400, "not JSON"),
        (["soup"], 400, "no inputs"),
        ({"text": "soup"}, 400, "no inputs"),
        ({"inputs": ["soup", 3]}, 400, "one string per text, not int"),
        ({"inputs": [{"text": "soup", "text_pair": "room"}]}, 400, "not dict"),
        ({"inputs": ["soup"], "parameters": {"batch_size": True}}, 400, "no option 'batch_size'"),
        ({"inputs": ["soup"], "parameters": {"all_units": [1]}}, 400, "true or false"),
        ({"inputs": ["soup " * 11_000]}, 413, "limit of 0.05 MB"),
        (iter([b" " * 30_000] * 2), 413, "limit"),  # in chunks, with no length declared
    ],
    "pair": [
        ({"inputs": ["soup"]}, 400, "reads pairs"),
        ({"inputs": [{"text": "soup", "text_pair": "soup " * 300}]}, 400, "the limit is 256"),
    ],
    "record": [({"inputs": [{"text": "soup", "title": ""}]}, 400, "lacks the column 'days'")],
    "table": [
        ({"inputs": [ROW | {"age": "old"}]}, 400, "'age' has 'old'"),
        ({"inputs": [ROW | {"colour": ["red"]}]}, 400, "'colour' takes one value"),
        ({"inputs": {"data": {"age": [1, 2], "noise": [1]}}}, 400, "same length"),
    ],
    "image": [({"inputs": [base64.b64encode(PICTURE[:-30]).decode()]}, 400, "Could not read an image")],
}


@pytest.mark.parametrize("kind", MISTAKES)
def test_bad_input_gets_a_4xx_that_names_the_cause(kind, models):
    with serving(models[kind]) as (port, _):
        for body, status, cause in MISTAKES[kind]:
            found, answer = ask(port, body)
            assert (found, cause in answer["error"]) == (status, True), answer
        assert ask(port, path="/docs") == (404, {"error": "Not Found"})
        assert ask(port, path="/health") == (200, {"status": "ready"})


def test_no_file_or_address_that_a_request_names_is_opened(models, tmp_path):
    (file := tmp_path / "picture.png").write_bytes(PICTURE)
    with serving(models["image"]) as (port, extract):
        assert extract(str(file)) == extract(PICTURE)
        for named in (str(file), file.as_uri(), f"http://127.0.0.1:{port}/health", "/tmp/abcdefg"):
            for given in (named, {"path": named, "bytes": None}, {"image": named}, [named]):
                status, answer = ask(port, {"inputs": [given]})
                assert (status, "opens no path" in answer["error"]) == (400, True)


def asked_together(port, extract, bodies):
    """Send requests while the model is busy with another. Return their answers, and each later batch's size."""
    sizes, is_busy, may_go_on, load = [], threading.Event(), threading.Event(), extract.model.processor.load

    def noting(inputs):
        sizes.append(len(inputs))
        is_busy.set()
        may_go_on.wait()
        return load(inputs)

    with patch.object(extract.model.processor, "load", noting), ThreadPoolExecutor(len(bodies) + 1) as pool:
        pool.submit(ask, port, bodies[0])
        is_busy.wait()
        answers = pool.map(partial(ask, port), bodies)
        time.sleep(1)
        may_go_on.set()
        return list(answers), sizes[1:]


def test_requests_that_arrive_together_share_a_batch_and_get_their_own_answers(models):
    bodies = [{"inputs": TEXTS[:count]} for count in (1, 2, 3)] + [{"inputs": TEXTS, "parameters": {"all_units": True}}]
    with serving(models["text"]) as (port, extract):
        alone = [ask(port, body)[1] for body in bodies]
        answers, sizes = asked_together(port, extract, bodies)
    assert [results for _, results in answers] == close(json.dumps(alone))
    assert sizes == [6, 6]


def test_a_request_is_neither_failed_nor_read_otherwise_for_the_others_in_its_batch(models):
    incomes = ["31,250", "30000,5", "much", "29000.5"]  # the second would settle the first one's decimal mark
    bodies = [{"inputs": [ROW | {"income": income}], "parameters": {"all_units": True}} for income in incomes]
    with serving(models["table"]) as (port, extract):
        answers, _ = asked_together(port, extract, bodies)
        assert [status for status, _ in answers] == [200, 200, 400, 200]
        answers, sizes = asked_together(port, extract, bodies[:2])
    assert sizes == [2]
    assert [results[0]["units"][1]["value"] for _, results in answers] == [31250, 30000.5]


def test_a_fault_of_the_model_is_a_500_whose_log_quotes_no_input(models, caplog):
    secret = "my secret".upper()
    with serving(models["text"]) as (port, extract):
        with patch.object(extract.model.processor, "load", side_effect=KeyError(secret)):
            assert ask(port, {"inputs": [secret]})[0] == 500
        assert ask(port, {"inputs": ["soup"]})[0] == 200
    assert ("KeyError" in caplog.text, secret in caplog.text) == (True, False)


def test_the_command_listens_on_loopback_logs_no_input_and_stops_when_told(models, tmp_path):
    models["table"].save_pretrained(tmp_path)
    entry = "import sys; from invrat_command import main; sys.exit(main())"
    command = [sys.executable, "-c", entry, "serve", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=ROOT) as server:
        try:
            port = int(re.fullmatch(r"Serving at http://127\.0\.0\.1:(\d+)/ .*\n", server.stdout.readline())[1])
            rows = [ROW | {"colour": "SECRET"}, ROW | {"age": "SECRET"}]
            assert [ask(port, {"inputs": [row]}, "/?SECRET")[0] for row in rows] == [200, 400]
        finally:
            server.terminate()
        assert server.stdout.read().strip() == "invrat: stopped."


def test_a_port_that_is_taken_and_a_missing_extra_are_told_of(capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "model", "--port", str(taken.getsockname()[1])]) == 2
    assert "Change --port" in capsys.readouterr().err
    monkeypatch.delitem(sys.modules, "invrat_hf.api.serve")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["serve", "model"]) == 2
    assert "pip install fastapi uvicorn" in capsys.readouterr().err


def test_the_manuals_request_is_answered(models):
    (body,) = re.findall(r"curl .* -d '(.*)'", (ROOT / "docs/using.md").read_text("utf-8"))
    with serving(models["text"]) as (port, extract):
        form = {"Content-Type": "application/x-www-form-urlencoded"}  # as curl sends it
        assert ask(port, body, headers=form) == (200, extract(json.loads(body)["inputs"]))
