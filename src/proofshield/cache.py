"""Work that is kept in the user's cache directory. What is missing or damaged there is done again."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from platformdirs import user_cache_path

from proofshield.errors import ProofshieldError
from proofshield.files import write_atomically


class Kept:
    """The place of one result. `question` must tell all that the result depends on."""

    def __init__(self, folder: str, question: str) -> None:
        self.key = hashlib.sha256(question.encode()).hexdigest()
        self._path = user_cache_path("proofshield") / folder / self.key

    def read(self) -> bytes | None:
        with suppress(OSError):
            checksum, _, content = self._path.read_bytes().partition(b"\n")
            if checksum == self._checksum(content):
                return content
        return None

    def write(self, content: bytes) -> None:
        with suppress(ProofshieldError):  # A cache that cannot be written only costs time.
            write_atomically(self._path, self._checksum(content) + b"\n" + content)

    def read_or_make(self, make: Callable[[], bytes]) -> bytes:
        if (content := self.read()) is None:
            self.write(content := make())
        return content

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self.key.encode() + content).hexdigest().encode()
