"""Answer HTTP requests with the pipeline's results."""

import asyncio
import json
import logging
import socket
import traceback
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from ..errors import InvRatError
from ..model.pipeline import RationaleExtractionPipeline
from ..options import GROUPS, PipelineOptions
from ..reporting.front_page import front_page
from ..reporting.highlights import Highlight, data_address
from ..training.callbacks import sharing_cores
from .keywords import grouped
from .saved_model import Model, load_pipeline
from .serve_inputs import Query, blank_input, read_query
from .writing import finite

try:
    import uvicorn
    from fastapi import FastAPI, HTTPException, Request, Response
    from starlette.exceptions import HTTPException as Refusal
    from starlette.requests import ClientDisconnect
except ImportError as missing:
    raise InvRatError("Serving needs the serve extra: pip install fastapi uvicorn") from missing

logger = logging.getLogger(__name__)

MEGABYTE = 1_000_000
BODY_MB = 1.0  # of texts, which keep the default model busy for half a minute
IMAGE_BODY_MB = 20.0
GATHERING_SECONDS = 0.01  # the longest that a batch waits for clients that were just answered
QUOTES_INPUTS = "invrat_hf.model.inputs"  # its warnings name a table's cells


def serve(model: Model, **keywords: Any) -> None:
    """Serve a model over HTTP until the process is stopped.

    Args:
        model: The object, a folder or a Hub id.
    """
    (options,) = grouped(keywords, *GROUPS["serve"])
    with _listen(options.host, options.port) as listener:  # first, so that a port that is taken is told of at once
        extract = load_pipeline(model, PipelineOptions(batch_size=options.batch_size, device=options.device))
        logging.getLogger(QUOTES_INPUTS).setLevel(logging.ERROR)
        extract([blank_input(extract.model)])  # the first answer prepares the encoder
        usual_mb = IMAGE_BODY_MB if extract.model.config.inputs.has_pixels else BODY_MB
        app = application(extract, options.max_body_mb or usual_mb)
        host, port = listener.getsockname()[:2]
        if listener.family == socket.AF_INET6:
            host = f"[{host}]"
        logger.info(f"Serving at http://{host}:{port}/ until Ctrl-C.")
        with sharing_cores(extract.model):
            uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InvRatError(f"Cannot listen on {host}:{port}: {error.strerror}. Change `port` or `host`.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait 40 ms for an ACK
    return listener


def application(extract: RationaleExtractionPipeline, max_body_mb: float) -> FastAPI:
    """Build the ASGI application. A failure is answered as {"error": its cause}."""
    batcher, page = Batcher(extract), front_page(extract.model)
    app = FastAPI(lifespan=batcher.running, openapi_url=None, telemetry={"logs": False})

    async def answered(request: Request) -> tuple[Query, list[dict[str, Any]]]:
        try:
            body = await _read_body(request, max_body_mb)
            query = read_query(extract.model, body, request.headers.get("content-type", ""))
            extract.check_options(query.parameters)
            return query, await batcher.answer(query)
        except InvRatError as error:
            raise HTTPException(400, str(error)) from None
        except Refusal:
            raise
        except Exception as error:  # its message may quote an input, so only its place is logged
            logger.error("".join([f"{type(error).__name__} in\n", *traceback.format_tb(error.__traceback__)]))
            raise HTTPException(500, f"The model failed: {error!r}") from None

    @app.post("/")
    async def explain(request: Request) -> Response:
        _, results = await answered(request)
        return _json(results)

    @app.post("/highlight")
    async def highlight(request: Request) -> Response:
        query, results = await answered(request)
        shown = (Highlight(given, result) for given, result in zip(query.inputs, results, strict=True))
        return _json(await asyncio.to_thread(lambda: [each._repr_html_() for each in shown]))

    @app.get("/")
    async def front() -> Response:
        return Response(page, media_type="text/html")

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ready"})

    @app.exception_handler(Refusal)
    async def refuse(_: Request, refusal: Refusal) -> Response:
        return _json({"error": refusal.detail}, refusal.status_code)

    return app


async def _read_body(request: Request, max_body_mb: float) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_body_mb * MEGABYTE:
                raise HTTPException(413, f"The body is over the limit of {max_body_mb:g} MB. Send fewer inputs.")
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(body)


def _json(content: Any, status: int = 200) -> Response:
    # In ASCII, since a text may hold half an emoji. Only an overlay is no plain value.
    return Response(json.dumps(finite(content), default=data_address), status, media_type="application/json")


class _Waiting(NamedTuple):
    query: Query
    results: asyncio.Future[list[dict[str, Any]]]


class Batcher:
    """Gives the model, in one call, the requests that came while it was busy."""

    def __init__(self, extract: RationaleExtractionPipeline) -> None:
        self._extract = extract
        self._queue = asyncio.Queue[_Waiting]()

    async def answer(self, query: Query) -> list[dict[str, Any]]:
        waiting = _Waiting(query, asyncio.get_running_loop().create_future())
        self._queue.put_nowait(waiting)
        return await asyncio.shield(waiting.results)  # the worker must find it open, even if this task is cancelled

    @asynccontextmanager
    async def running(self, _: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(self._work())
        yield
        worker.cancel()

    async def _work(self) -> None:
        clients = 1
        while True:
            batch = [await self._queue.get()]
            with suppress(TimeoutError):
                async with asyncio.timeout(GATHERING_SECONDS):
                    while len(batch) < clients or not self._queue.empty():
                        batch.append(await self._queue.get())
            by_parameters = defaultdict(list)
            for waiting in batch:
                by_parameters[frozenset(waiting.query.parameters.items())].append(waiting)
            for alike in by_parameters.values():
                await self._answer_together(alike)
            clients = len(batch) + self._queue.qsize()

    async def _answer_together(self, batch: list[_Waiting]) -> None:
        # From an iterator the pipeline reads each input by itself, and looks for no decimal mark among them.
        inputs = chain.from_iterable(waiting.query.inputs for waiting in batch)
        try:
            results = iter(await asyncio.to_thread(lambda: list(self._extract(inputs, **batch[0].query.parameters))))
        except Exception as error:
            if len(batch) == 1:
                batch[0].results.set_exception(error)
            else:  # so that only the request at fault fails
                for waiting in batch:
                    await self._answer_together([waiting])
        else:
            for waiting in batch:
                waiting.results.set_result(list(islice(results, len(waiting.query.inputs))))
