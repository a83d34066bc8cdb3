"""The results that `predict` gives, one for each image or frame, and their way into a folder."""

import sys
from collections.abc import Generator, Iterable, Iterator, Sized
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..engine.hooks.progress import progress_bar
from ..paths import StrPath
from .detector import Detector
from .folder import PredictionFolder, Result
from .pixels import ImageLike
from .sources import items_of
from .streaming import Found, detect_each


def stream_results(
    detector: Detector,
    inputs: Iterable[ImageLike],
    out: StrPath | None,
    *,
    format: str | None = None,
    min_score: float | None = None,
    regions: bool = False,
    quiet: bool = False,
    replace: bool = False,
) -> Generator[Result, None, None]:
    """A result comes only when it is in ``out``. However the loop ends, all that the network finished is written.

    Args:
        inputs: Images and videos, as `sources.expand` gives them.
        replace: Whether ``out`` may hold earlier results.
    """
    total = len(inputs) if isinstance(inputs, Sized) else 0
    with ExitStack() as stack:
        folder = None
        if out is not None:
            opened = PredictionFolder(Path(out), detector.classes, format, regions, replace, 2 * detector.batch_size)
            folder = stack.enter_context(opened)
        items = stack.enter_context(closing(items_of(inputs)))
        stream = detect_each(detector, items, min_score, regions, live=isinstance(inputs, Iterator))
        bar: Any = None
        for done, found in enumerate(stack.enter_context(closing(stream))):
            if found.item.moment and found.item.moment.number == 0 and total:
                total += max(found.item.moment.expected - 1, 0)
            if done == 1 and not quiet:  # One image needs no bar.
                bar = stack.enter_context(progress_bar('predicting', total, unit='image', initial=2))
            elif bar is not None:
                bar.total = total if total > done else None
                bar.update()
            if found.item.error:
                tqdm.write(f'skipped {found.item.error}', sys.stderr)
            if folder is None:
                yield _result_of(found)
            else:
                folder.add(_result_of(found), found)
                yield from folder.take_written()
        if folder is not None:
            yield from folder.take_written(wait=True)


def _result_of(found: Found) -> Result:
    result: Result = dict(image=found.item.name)
    if found.pixels is None:
        return result | dict(error=found.item.error)
    if moment := found.item.moment:
        result.update(frame=moment.number, time=round(moment.time, 5))
    return result | dict(width=found.pixels.shape[1], height=found.pixels.shape[0], detections=found.detections)
