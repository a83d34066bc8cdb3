"""`regionlets zoo`."""

from typing import Any

from ..paths import ROOT, StrPath
from ..zoo.index import published, read_zoo


def list_zoo(zoo: StrPath | None = None) -> list[dict[str, Any]]:
    """The package's configs and weights, then what is published in ``zoo`` (by default the user's own)."""
    return [entry.as_json() for entry in read_zoo(ROOT) + published(zoo)]
