"""Serve a model on loopback, from a thread of the test's own process."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from invrat_hf.api.serve import application
from invrat_hf.model.pipeline import RationaleExtractionPipeline


@contextmanager
def serving(model):
    """Give a port, and the pipeline that answers on it."""
    extract = RationaleExtractionPipeline(model=model, device="cpu")
    server = uvicorn.Server(uvicorn.Config(application(extract, 0.05), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1], extract
        finally:
            server.should_exit = True
            thread.join()
