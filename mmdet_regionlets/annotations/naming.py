"""What the names of folders and files say: which split they hold, and what kind of file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from .files import fold

IMAGE_FOLDERS = frozenset(('jpegimages', 'images', 'image', 'imgs', 'img'))
LABEL_FOLDERS = frozenset(('annotations', 'annotation', 'anns', 'xml', 'xmls', 'labels', 'label'))

_SPLIT = r'(train[-_]?val|train|val|test|default)(?:ing|id|idation)?'
_SPLIT_IN_NAME = re.compile(rf'(?<![a-z]){_SPLIT}(?![a-z])')
_SPLIT_FOLDER = re.compile(rf'(?:obj_|images?_)?{_SPLIT}[-_ ]?(?:\d*|data|set|images|labels|annotations)')
_MASKS = re.compile(r'(^|/)(segmentation(class|object)\w*|([^/]*[-_])?(masks|seg|segmentations?)|mask)(/|$)')
_BACKGROUNDS = re.compile(r'(^|/)(backgrounds?|negatives?|bg|no[-_ ]?objects?)([-_ ](images|samples))?(/|$)')


@lru_cache(maxsize=4096)
def meaning(name: str) -> str:
    """``'train'``, ``'val'``, ``'trainval'`` or ``'test'`` for a name such as ``valid`` or ``train2017``, or ``''``.

    CVAT puts images into the subset ``default`` until they are given another, so that one is for training.
    """
    found = [re.sub('[-_]', '', word) for word in _SPLIT_IN_NAME.findall(name.lower())]
    named = [word for word in found if word != 'default']
    return named[-1] if named else 'train' if found else ''


def is_for_training(name: str) -> bool:
    return meaning(name) in ('train', 'trainval')


def is_split_name(name: str) -> bool:
    """Whether ``name`` says a split and nothing else, as ``Validation`` does and ``train1`` does not."""
    return re.fullmatch(_SPLIT, name.lower()) is not None


@lru_cache(maxsize=4096)
def split_folder(folder: str) -> str:
    """The innermost part of the relative path ``folder`` that names a split, or ``''``."""
    return next((name for name in folder.split('/')[::-1] if _SPLIT_FOLDER.fullmatch(name.lower())), '')


def split_series(names: Iterable[str]) -> set[str]:
    """Those of ``names`` that differ from another only in the split, as ``pets_train`` and ``pets_val`` do.

    Alone, a name such as ``freight_train`` says no split.
    """
    series = defaultdict(list)
    for name in filter(meaning, names):
        series[_SPLIT_IN_NAME.sub('/', name.lower())].append(name)
    return {name for own in series.values() if len(set(map(meaning, own))) > 1 for name in own}


@lru_cache(maxsize=4096)
def place(folder: str) -> tuple[str, ...]:
    """The parts of a path that say which files it holds, without those that say what they are.

    So ``labels/train`` and ``images/train`` are one place.
    """
    words = fold(folder).split('/')
    return tuple(word for word in words if word not in ('', '.', '..', *IMAGE_FOLDERS, *LABEL_FOLDERS))


def is_foreign(written: str) -> bool:
    """Whether a path starts somewhere else than in the data set: it is absolute, a URL, or climbs out."""
    return written.startswith(('/', '~', '..')) or ':' in written


def are_siblings(one: str, other: str) -> bool:
    """Whether two folders are two of a series, as ``cam1`` and ``cam2`` or ``train`` and ``val`` are."""
    if meaning(one) and meaning(other):
        return meaning(one) != meaning(other)
    return re.sub(r'\d+', '#', one) == re.sub(r'\d+', '#', other)


def is_named_after(name: str, folder: tuple[str, ...]) -> bool:
    """Whether the name of a label file or a subset is that of a `place`, or means the same split."""
    return bool(folder) and (fold(name) == folder[-1] or meaning(name) == meaning(folder[-1]) != '')


def are_alternatives(name: str, folder: str) -> bool:
    """Whether a label file or a subset is named after another of the folder's series. ``trainval`` spans two."""
    spans = 'trainval' in (meaning(name), meaning(folder)) or 'default' in (fold(name), folder)
    return not spans and fold(name) != folder and are_siblings(fold(name), folder)


def holds_masks(folder: str) -> bool:
    """``masks/train`` does, and ``face_masks/images`` does not."""
    folder = fold(folder)
    return (found := _MASKS.search(folder)) is not None and IMAGE_FOLDERS.isdisjoint(folder[found.end() :].split('/'))


def holds_backgrounds(folder: str) -> bool:
    return _BACKGROUNDS.search(fold(folder)) is not None
