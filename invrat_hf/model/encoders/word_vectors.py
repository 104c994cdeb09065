"""Read word vectors in GloVe's text format."""

import gzip
import io
import zipfile
from array import array
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import torch
from huggingface_hub import hf_hub_download

from ...errors import InvRatError

MEMBER_SEPARATOR = "::"  # glove.6B.zip::glove.6B.100d.txt
FLOAT_LIMIT = torch.finfo(torch.float32).max
_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".zip")
_FORMAT = "`embeddings` needs a text file with one word and its numbers on each line (plain, gzip or zip)."


def names_vector_file(source: str) -> bool:
    """Say whether this is a file, here or in a Hub repository, and not an encoder's Hub id or folder."""
    path = Path(source.partition(MEMBER_SEPARATOR)[0])
    return path.is_file() or (not path.is_dir() and path.suffix in _FILE_SUFFIXES)


class WordVectors:
    """A file of word vectors: a local path, or `owner/repository/path` on the Hub."""

    def __init__(self, source: str) -> None:
        location, _, self.member = source.partition(MEMBER_SEPARATOR)
        self.path = _locate(location)

    def words(self) -> list[str]:
        return [word for _, word, _ in self._entries()]

    def table(self, vocabulary: Mapping[str, int]) -> torch.Tensor:
        """Return (vocabulary, size) vectors. Words that the file lacks get random vectors of the same scale."""
        found: dict[int, array[float]] = {}
        for line, word, numbers in self._entries():
            index = vocabulary.get(word, vocabulary.get(word.lower()))
            # In a cased file "Good" stands in until "good" itself turns up.
            if index is not None and (index not in found or word in vocabulary):
                found[index] = self._parse(line, numbers)
        if not found:
            raise InvRatError(f"{self.path} has a vector for no word of the tokenizer. {_FORMAT}")
        vectors = torch.frombuffer(bytearray().join(found.values()), dtype=torch.float32).view(len(found), -1)
        table = torch.randn(len(vocabulary), vectors.shape[1]) * vectors.std()
        table[list(found)] = vectors
        return table

    def _parse(self, line: int, numbers: list[str]) -> "array[float]":
        try:
            vector = list(map(float, numbers))
            if sum(map(abs, vector)) < FLOAT_LIMIT:
                return array("f", vector)
        except ValueError:
            pass
        raise InvRatError(f"Line {line} of {self.path} holds something other than finite numbers. {_FORMAT}")

    def _entries(self) -> Iterator[tuple[int, str, list[str]]]:
        size = 0
        for line, text in enumerate(self._lines(), start=1):
            fields = text.rstrip().replace("\t", " ").split(" ")
            is_header = line == 1 and len(fields) == 2 and all(field.isdigit() for field in fields)
            if is_header or fields == [""]:  # word2vec and fastText begin with "count size"
                continue
            size = size or len(fields) - 1
            if size == 0 or len(fields) <= size:
                raise InvRatError(f"Line {line} of {self.path} has too few numbers. {_FORMAT}")
            yield line, " ".join(fields[:-size]), fields[-size:]  # a few GloVe words hold spaces

    def _lines(self) -> Iterator[str]:
        try:
            with ExitStack() as stack:
                stream: IO[bytes] | gzip.GzipFile = stack.enter_context(self.path.open("rb"))
                magic = stream.read(4)
                stream.seek(0)
                if magic == b"PK\x03\x04":
                    archive = stack.enter_context(zipfile.ZipFile(self.path))
                    stream = archive.open(self._choose_member(archive))
                elif magic.startswith(b"\x1f\x8b"):
                    stream = gzip.GzipFile(fileobj=stream)
                # word2vec cuts long words inside a character. Such a word then matches no token.
                yield from io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InvRatError(f"{self.path} is damaged ({error}). {_FORMAT}") from error

    def _choose_member(self, archive: zipfile.ZipFile) -> str:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if self.member in names:
            return self.member
        if len(names) == 1 and not self.member:
            return names[0]
        raise InvRatError(
            f"{self.path} holds {', '.join(names) or 'nothing'}. "
            f"Name one of its files: `embeddings='{self.path}{MEMBER_SEPARATOR}NAME'`."
        )


def _locate(location: str) -> Path:
    path = Path(location)
    if path.is_file():
        return path
    missing = f"`embeddings` {location} is not a file here"
    if path.is_absolute() or len(path.parts) < 3 or Path(path.parts[0]).exists():
        raise InvRatError(f"{missing}. Check the path; a file on the Hub is written owner/repository/file.")
    owner, repository, *name = path.parts
    try:
        return Path(hf_hub_download(f"{owner}/{repository}", "/".join(name)))
    except (OSError, ValueError) as error:
        raise InvRatError(f"{missing}, and could not be fetched from the Hub: {error}") from error
