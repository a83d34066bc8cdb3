"""Names for the files that `predict` writes. Images from several folders may share a name, and those files may not."""

import os
import re
from collections import Counter
from pathlib import Path

from ..annotations.class_names import is_names_file
from ..annotations.files import DRAWN_ENDING, fold, is_image
from ..annotations.survey import holds_notes

_LONGEST = 230  # Bytes. A file's name may have 255.
_FRAME = re.compile(r'(.*)_\d{6,}', re.DOTALL)
# What XML cannot hold, Windows cannot name, or a list of images would read as a path, a comment or padding.
_AWKWARD = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff\\"<>:|?*]|^[\s.#]|\s$')


def frame_stem(video_stem: str, number: int) -> str:
    return f'{video_stem}_{number:06}'


class Stems:
    """Hands out each stem once, whatever its letter case. A video's stem stands for those of all its frames.

    Args:
        for_labels: Whether the stems must also suit label files, and the tools that read them.
    """

    def __init__(self, for_labels: bool) -> None:
        self._for_labels = for_labels
        self._uses: Counter[str] = Counter()
        self._videos: set[str] = set()
        self._like_videos: set[str] = set()  # ``clip``, once an image is named ``clip_000001``.

    def take(self, source: str, is_video: bool) -> str:
        wanted = Path(source).stem
        while len(os.fsencode(wanted)) > _LONGEST:
            wanted = wanted[:-1]
        stem = wanted = _fit_for_labels(wanted) if self._for_labels else wanted
        while self._is_taken(fold(stem), is_video):
            self._uses[fold(wanted)] = count = max(self._uses[fold(wanted)], 1) + 1
            stem = f'{wanted}_{count}'
        self._uses[fold(stem)] = 1
        if is_video:
            self._videos.add(fold(stem))
        elif like_a_frame := _FRAME.fullmatch(fold(stem)):
            self._like_videos.add(like_a_frame[1])
        return stem

    def _is_taken(self, stem: str, is_video: bool) -> bool:
        if stem in self._uses or not self._for_labels:  # Frames get files only as labelled images.
            return stem in self._uses
        if is_video:
            return stem in self._like_videos
        return (like_a_frame := _FRAME.fullmatch(stem)) is not None and like_a_frame[1] in self._videos


def _fit_for_labels(stem: str) -> str:
    """Files named after ``a.jpg``, ``a.det``, ``readme`` or ``classes`` would be taken for something else."""
    stem = _AWKWARD.sub('_', stem)
    is_misread = is_image(stem) or f'{stem}.jpg'.endswith(DRAWN_ENDING)
    is_misread |= holds_notes(f'{stem}.txt') or is_names_file(f'{stem}.txt')
    return stem.replace('.', '_') + '_' if is_misread else stem
