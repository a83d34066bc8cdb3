"""``predictions.json``, which is whole after every result, so that even a killed process leaves all that it wrote."""

import json
from pathlib import Path
from typing import Any


class ResultsFile:
    """A JSON list that grows.

    Args:
        replace: Whether the file may exist. If not, only one of two processes gets it.
    """

    def __init__(self, path: Path, replace: bool) -> None:
        self._path = path
        self._file = path.open('wb' if replace else 'xb', buffering=0)
        self._end = 0  # Where the list's closing bracket stands.

    def add(self, result: dict[str, Any]) -> None:
        text = ((',\n' if self._end else '[') + json.dumps(result) + ']').encode()
        self._file.seek(self._end)
        written = 0
        while written < len(text):  # A disk that is nearly full takes a part, and fails at the next attempt.
            written += self._file.write(text[written:])
        self._end += len(text) - 1

    def __enter__(self) -> 'ResultsFile':
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        """Takes back a result that was written in part. A failure before the first result leaves no file."""
        if failure and not self._end:
            self._file.close()
            self._path.unlink()
            return
        with self._file:
            self._file.seek(self._end)
            self._file.write(b']' if self._end else b'[]')
            self._file.truncate()
