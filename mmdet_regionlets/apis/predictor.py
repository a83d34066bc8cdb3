"""`Predictor`: trained weights, loaded once, for an image, a batch or a stream."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ..engine.devices import choose_device
from ..errors import UserError
from ..inference.detector import Detections, Detector
from ..inference.folder import Result, check_destination
from ..inference.pixels import ImageLike, is_single, to_pixels
from ..inference.results import stream_results
from ..inference.sources import Sources, expand, image_item
from ..inference.streaming import detect_each
from ..paths import StrPath
from .loading import open_weights


class Predictor(Detector):
    """A trained detector, loaded once. Threads may share it, and take turns at the network.

    Args:
        weights: A file, a run folder or a zoo name.
        config: A config to use in place of the one stored in the weights.
        amp: Mixed precision: fp16 on GPUs, bf16 on CPUs that have it.
    """

    def __init__(
        self,
        weights: StrPath,
        *,
        config: StrPath | None = None,
        zoo: StrPath | None = None,
        device: str | None = None,
        amp: bool = False,
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        chosen = choose_device(device)
        trained = open_weights(weights, config, zoo, cfg_options)
        super().__init__(trained.path, trained.checkpoint, trained.cfg, trained.classes, chosen, amp)

    def __call__(self, image: Sources, *, min_score: float | None = None, regions: bool = False) -> Any:
        """An image's detections, best first: ``name``, ``label``, ``score``, ``box`` and, if asked, ``regions``.

        A list of images, or a tensor or array of four dimensions, gives a list of those. An iterator gives an
        iterator. ``min_score`` defaults to the threshold that is stored with the weights.
        """
        self.check_request(min_score, regions)
        given: Any = image
        if is_single(given):
            return self.detect([self.prepare(to_pixels(given))], min_score, regions)[0]
        found = self._each(given, min_score, regions)
        return found if isinstance(given, Iterator) else list(found)

    def _each(self, images: Iterable[ImageLike], min_score: float | None, regions: bool) -> Iterator[Detections]:
        items = (image_item(index, image) for index, image in enumerate(images))
        with closing(detect_each(self, items, min_score, regions, live=isinstance(images, Iterator))) as stream:
            for index, found in enumerate(stream):
                if found.item.error:
                    raise UserError(f'image {index}: {found.item.error}')
                yield found.detections

    def stream(
        self,
        images: Sources,
        *,
        out: StrPath | None = None,
        format: str | None = None,
        min_score: float | None = None,
        regions: bool = False,
    ) -> Generator[Result, None, None]:
        """The results of `predict`, one at a time. Memory does not grow with their number."""
        self.check_request(min_score, regions)
        check_destination(None if out is None else Path(out), format)
        inputs = expand(images)
        return stream_results(self, inputs, out, format=format, min_score=min_score, regions=regions, quiet=True)
