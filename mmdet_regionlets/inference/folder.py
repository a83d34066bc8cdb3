"""The folder that `predict` writes, in other threads than the network's.

Several threads draw and compress. One writes, in the order of the results: the picture or the video's frame, then the
labels, and last the entry in ``predictions.json``.
"""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..annotations.files import DRAWN_ENDING, fold
from ..errors import UserError, suggestion
from ..visualization.detections import draw_detections, zoom_for_regions
from .label_sets import FORMATS, LabelSet
from .pictures import as_jpeg, file_to_label
from .results_file import ResultsFile
from .sources import DRAWN_VIDEO_ENDING
from .stems import Stems, frame_stem
from .streaming import Found
from .video import Moment, VideoWriter

RESULTS = 'predictions.json'

Result = dict[str, Any]
"""An entry of ``predictions.json``."""


def check_destination(out: Path | None, format: str | None) -> None:
    """Refuse a folder in which something would be overwritten, or would be mixed up with the new labels."""
    if format is not None and format not in FORMATS:
        raise UserError(f'--format is one of {", ".join(FORMATS)}, not {format!r}{suggestion(str(format), FORMATS)}')
    if out is None and format:
        raise UserError('format= writes a folder; name it with out=')
    if out is None or not out.exists():
        return
    if not out.is_dir():
        raise UserError(f'--out takes a folder, and {out} is a file')
    names = sorted(os.listdir(out))
    for name in names:
        if fold(name) == RESULTS or fold(name).endswith((DRAWN_ENDING, DRAWN_VIDEO_ENDING)):
            raise UserError(f'{out} holds earlier predictions ({name}); pass another --out, or remove them')
    if format and (other := next((name for name in names if not name.startswith('.')), None)):
        raise UserError(f'--format needs an empty folder, and {out} holds {other}; pass another --out')


class _Rendered(NamedTuple):
    picture: bytes | np.ndarray
    """A JPEG, or the pixels for a video's frame."""
    to_label: tuple[str, bytes] | None


class PredictionFolder:
    """Give it results with `add`, and get them back from `take_written`, with the paths of their files.

    Args:
        format: That of the labelled set to write too, if any.
        regions: Whether the detections have regions, for which small frames are enlarged.
        replace: Whether earlier results may be replaced.
        backlog: How many results may wait to be written before `take_written` waits too.
    """

    def __init__(
        self, path: Path, classes: Sequence[str], format: str | None, regions: bool, replace: bool, backlog: int
    ) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self._path, self._classes, self._format, self._regions, self._backlog = path, classes, format, regions, backlog
        self._stems, self._stem = Stems(for_labels=format is not None), ''
        self._video: VideoWriter | None = None
        self._labels: LabelSet | None = None
        self._waiting: deque[Future[Result]] = deque()
        self._failure: BaseException | None = None
        self._files = ExitStack()
        try:
            self._results = self._files.enter_context(ResultsFile(path / RESULTS, replace))
        except FileExistsError:
            check_destination(path, format)
            raise
        self._files.callback(self._close_video)
        self._painters = ThreadPoolExecutor(backlog, 'regionlets-draw')
        self._writer = ThreadPoolExecutor(1, 'regionlets-write')

    def add(self, result: Result, found: Found) -> None:
        rendered = None if found.pixels is None else self._painters.submit(self._render, found, found.pixels)
        self._waiting.append(self._writer.submit(self._write, result, found.item.moment, rendered))

    def take_written(self, wait: bool = False) -> Iterator[Result]:
        """The results that have been written since the last call. With ``wait``, all."""
        while self._waiting and (wait or self._waiting[0].done() or len(self._waiting) > self._backlog):
            yield self._waiting.popleft().result()

    def _render(self, found: Found, pixels: np.ndarray) -> _Rendered:
        picture = draw_detections(pixels, found.detections)
        to_label = file_to_label(found.item, pixels) if self._format else None
        return _Rendered(picture if found.item.moment else as_jpeg(picture, 92), to_label)

    def _write(self, result: Result, moment: Moment | None, rendered: Future[_Rendered] | None) -> Result:
        if self._failure:  # Nothing follows a gap.
            raise self._failure
        try:
            if rendered is not None:
                self._write_files(result, moment, rendered.result())
            self._results.add(result)
        except BaseException as error:
            self._failure = error
            raise
        return result

    def _write_files(self, result: Result, moment: Moment | None, rendered: _Rendered) -> None:
        size = result['width'], result['height']
        if moment is None or moment.number == 0:
            self._close_video()
            self._stem = self._stems.take(result['image'], is_video=moment is not None)
        if isinstance(rendered.picture, bytes):
            result['picture'] = str(path := self._path / (self._stem + DRAWN_ENDING))
            path.write_bytes(rendered.picture)
        elif moment is not None:
            result['video'] = str(path := self._path / (self._stem + DRAWN_VIDEO_ENDING))
            if self._video is None:
                zoom = zoom_for_regions(size) if self._regions else 1
                self._video = VideoWriter(path, (size[0] * zoom, size[1] * zoom), moment.rate)
            self._video.add(rendered.picture, moment.time)
        if self._format and rendered.to_label:
            if self._labels is None:  # Not before, so that a stop before the first result leaves the folder free.
                self._labels = FORMATS[self._format](self._path, self._classes)
                self._files.callback(self._labels.close)
            suffix, content = rendered.to_label
            name = (self._stem if moment is None else frame_stem(self._stem, moment.number)) + suffix
            self._labels.add(name, content, size, result['detections'])
            result['copy'] = str(self._path / self._labels.images / name)

    def _close_video(self) -> None:
        video, self._video = self._video, None
        if video is not None:
            video.close()

    def __enter__(self) -> 'PredictionFolder':
        return self

    def __exit__(self, kind: type[BaseException] | None, failure: BaseException | None, traceback: Any) -> None:
        """Writes what is waiting, and finishes the files. A write that failed is raised, unless something else is."""
        self._writer.shutdown()
        self._painters.shutdown()
        self._files.__exit__(kind, failure, traceback)
        if self._failure and kind in (None, GeneratorExit):
            raise self._failure
