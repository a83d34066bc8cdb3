"""From where a zoo says that a file is to a local copy, which also serves offline."""

import hashlib
import http.client
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import UserError
from ..paths import StrPath, cache_folder, digest, replacing
from . import hub

MAX_INDEX_BYTES = 16 << 20


class _Unreachable(UserError):
    """The server gave no answer, or only a part of one."""


def is_url(location: StrPath) -> bool:
    return str(location).startswith(('http://', 'https://', hub.SCHEME))


def verify(path: Path, sha256: str, origin: StrPath) -> Path:
    """``path``, if its hash starts with ``sha256``."""
    if not digest(path).startswith(sha256):
        raise UserError(f'{origin} does not match its SHA-256: it was damaged or changed. Publish or fetch it again')
    return path


def fetch_index(location: str) -> Path:
    """An index may change, so the cached copy is used only while its server is out of reach."""
    if not is_url(location):
        return Path(location)
    if hub.is_on_hub(location):
        return hub.hub_file(location)
    cached = _cached(location)
    try:
        _download(location, cached, most_bytes=MAX_INDEX_BYTES)
    except _Unreachable:
        if not cached.exists():
            raise
    return cached


def fetch_weights(location: str, sha256: str = '') -> Path:
    """A cached copy that no longer matches ``sha256`` is fetched again."""
    if not is_url(location):
        return verify(Path(location), sha256, location)
    if hub.is_on_hub(location):
        path = hub.hub_file(location)
        return path if digest(path).startswith(sha256) else verify(hub.hub_file(location, again=True), sha256, location)
    cached = _cached(location)
    if not (cached.exists() and digest(cached).startswith(sha256)):
        _download(location, cached, sha256)
    return cached


def _cached(url: str) -> Path:
    """The file keeps its name, which may hold its hash."""
    return (
        cache_folder('zoos') / f'{hashlib.sha256(url.encode()).hexdigest()[:16]}-{Path(urlsplit(url).path).name[-200:]}'
    )


def _download(url: str, target: Path, sha256: str = '', most_bytes: float = float('inf')) -> None:
    with replacing(target) as partial:
        try:
            with urllib.request.urlopen(url, timeout=60) as response, partial.open('wb') as file:
                while block := response.read(1 << 20):
                    file.write(block)
                    if file.tell() > most_bytes:
                        raise UserError(f'{url} is over the limit of {int(most_bytes) >> 20} MiB for a zoo index')
                if response.length:  # The bytes that the server promised, and did not send.
                    raise http.client.IncompleteRead(b'')
        except urllib.error.HTTPError as error:
            kind = _Unreachable if error.code >= 500 else UserError
            raise kind(f'cannot read {url} ({error.reason}); check --zoo') from error
        except (urllib.error.URLError, http.client.InvalidURL) as error:
            cause = getattr(error, 'reason', error)
            raise _Unreachable(f'cannot read {url} ({cause}); check --zoo and the network') from error
        except (http.client.HTTPException, ConnectionError, TimeoutError) as error:
            raise _Unreachable(f'the download of {url} was cut short; try again') from error
        verify(partial, sha256, url)
