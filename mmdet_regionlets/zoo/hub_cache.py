"""A second cache for the Hub. ``huggingface_hub`` can read a read-only one, but cannot add a file to it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

from ..paths import cache_folder, can_write

_Result = TypeVar('_Result')


def hub_caches() -> list[Path]:
    """The folders that may hold the Hub's files: its own cache and, if that is read-only, this package's."""
    from huggingface_hub import constants

    usual = Path(constants.HF_HUB_CACHE)
    return [usual] if can_write(usual) else [usual, cache_folder('hub')]


def with_hub_cache(download: Callable[[], _Result]) -> _Result:
    """Call ``download``, which uses ``huggingface_hub``. What a read-only cache lacks goes to this package's cache."""
    from huggingface_hub import constants

    if not can_write(constants.HF_XET_CACHE):  # The Hub's transfer library keeps logs there, and reads this only once.
        os.environ.setdefault('HF_XET_CACHE', str(cache_folder('xet')))
    try:
        return download()
    except OSError:
        if len(caches := hub_caches()) == 1:
            raise
    with patch.object(constants, 'HF_HUB_CACHE', str(caches[-1])):
        return download()
