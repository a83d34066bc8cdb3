"""Gap: PyTorch 2.10 branches on a remainder to find a pooled map's size, which ties a trace to its example's size."""

import operator
from contextlib import AbstractContextManager
from unittest import mock

from torch import _meta_registrations


def pooling_any_size() -> AbstractContextManager:
    """Within this, that size comes from Python's own division, which rounds down as PyTorch's does."""
    return mock.patch.object(_meta_registrations, 'div_rtn', operator.floordiv, create=True)
