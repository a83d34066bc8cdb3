"""The folder that `predict` writes: a picture for each image, and ``predictions.json``."""

import io
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..annotations.files import fold
from ..errors import UserError
from ..visualization.detections import draw_detections

PICTURE = '.det.jpg'
RESULTS = 'predictions.json'
_LONGEST_STEM = 230  # Bytes. A file's name may have 255.
_LONGEST_JPEG_SIDE = 65500


def refuse_used(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f'--out takes a folder, and {folder} is a file')
    for name in os.listdir(folder) if folder.exists() else ():
        if fold(name) == RESULTS or fold(name).endswith(PICTURE):
            raise UserError(f'{folder} holds earlier predictions ({name}); pass another --out, or remove them')


class PredictionFolder:
    """``predictions.json`` is whole after every result, so even a killed process leaves all that it finished.

    Args:
        replace: Whether earlier results may be replaced. If not, only one of two processes gets the folder.
    """

    def __init__(self, path: Path, replace: bool) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._uses: Counter[str] = Counter()
        try:
            self._file = (path / RESULTS).open('wb' if replace else 'xb', buffering=0)
        except FileExistsError:
            refuse_used(path)
            raise
        self._end = 0  # Where the list's closing bracket stands.

    def add_picture(self, image: str, pixels: np.ndarray, detections: list[dict[str, Any]]) -> Path:
        picture = draw_detections(Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)), detections)
        picture.thumbnail((_LONGEST_JPEG_SIDE, _LONGEST_JPEG_SIDE))
        picture.save(content := io.BytesIO(), 'JPEG', quality=92, subsampling=0)
        path = self.path / (self._free_stem(image) + PICTURE)
        path.write_bytes(content.getvalue())
        return path

    def _free_stem(self, image: str) -> str:
        """Images from several folders may share a name."""
        stem = Path(image).stem
        while len(os.fsencode(stem)) > _LONGEST_STEM:
            stem = stem[:-1]
        while self._uses[fold(stem)]:
            self._uses[fold(stem)] += 1
            stem = f'{stem}_{self._uses[fold(stem)]}'
        self._uses[fold(stem)] = 1
        return stem

    def add_result(self, result: dict[str, Any]) -> None:
        text = ((',\n' if self._end else '[') + json.dumps(result) + ']').encode()
        self._file.seek(self._end)
        written = 0
        while written < len(text):  # A disk that is nearly full takes a part, and fails at the next attempt.
            written += self._file.write(text[written:])
        self._end += len(text) - 1

    def __enter__(self) -> 'PredictionFolder':
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        """Takes back a result that was written in part. After a failure with no result, the folder is free again."""
        if failure and not self._end:
            self._file.close()
            (self.path / RESULTS).unlink()
            return
        with self._file:
            self._file.seek(self._end)
            self._file.write(b']' if self._end else b'[]')
            self._file.truncate()
