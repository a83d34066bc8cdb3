"""Gap: in mmdet 3.3.0, prediction reads ``loss_cls`` from every dense head, and ``SSDHead`` has none."""

import functools
from typing import Any

from mmdet.models import SSDHead

_stock = SSDHead.__init__


@functools.wraps(_stock)
def _init(self: SSDHead, *args: Any, **kwargs: Any) -> None:
    _stock(self, *args, **kwargs)
    self.loss_cls = None


SSDHead.__init__ = _init
