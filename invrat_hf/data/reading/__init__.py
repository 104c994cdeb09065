"""One reader for every format. It keeps no cache, and reinterprets no cell."""

from .request import ReadOptions
from .source import Source, read_rows

__all__ = ["ReadOptions", "Source", "read_rows"]
