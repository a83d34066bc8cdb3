"""Gap: ``huggingface_hub`` can read a read-only cache, but fails when a file is not in it yet."""

import os
from collections.abc import Callable
from typing import TypeVar
from unittest.mock import patch

from ..paths import cache_folder, can_write

_Result = TypeVar('_Result')


def with_hub_cache(download: Callable[[], _Result]) -> _Result:
    """Call ``download``, which uses ``huggingface_hub``. What a read-only cache lacks goes to this package's cache."""
    from huggingface_hub import constants

    if not can_write(constants.HF_XET_CACHE):  # The Hub's transfer library keeps logs there, and reads this only once.
        os.environ.setdefault('HF_XET_CACHE', str(cache_folder('xet')))
    try:
        return download()
    except OSError:
        if can_write(constants.HF_HUB_CACHE):
            raise
    with patch.object(constants, 'HF_HUB_CACHE', str(cache_folder('hub'))):
        return download()
