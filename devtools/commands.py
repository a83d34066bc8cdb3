"""Where this package's command and MMDetection's tools are, and how settings reach them."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mmdet

STOCK_TOOLS = Path(mmdet.__file__).parent / '.mim' / 'tools'
REGIONLETS = Path(sys.executable).with_name('regionlets')


def options(settings: Mapping[str, Any]) -> list[str]:
    """The words of a command line that override ``settings``."""
    return ['--cfg-options', *(f'{key}={value}'.replace(' ', '') for key, value in settings.items())]
