"""The Hugging Face Hub. ``huggingface_hub`` does the work, so its cache, token, endpoint and offline mode apply."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from ..errors import UserError
from .hub_cache import hub_caches, with_hub_cache

SCHEME = 'hf://'
_REPOSITORY = r'((?P<kind>dataset|space)s/)?(?P<repository>[^/@]+/[^/@]+)'
_SHORT_FORM = re.compile(rf'{_REPOSITORY}(@(?P<revision>[^/]+))?/(?P<file>.+)')
_WEB_FORM = re.compile(rf'{_REPOSITORY}(/(resolve|tree|blob|raw)/(?P<revision>[^/]+))?/(?P<file>[^?]+)(\?.*)?')


@contextmanager
def reaching_hub(what: str) -> Iterator[None]:
    """Turn a failure to get ``what`` into one line that names the cause."""
    from huggingface_hub import errors

    advice = {
        errors.RepositoryNotFoundError: 'check the name; a private or gated repository needs HF_TOKEN',
        errors.RevisionNotFoundError: 'check the revision',
        errors.LocalEntryNotFoundError: 'check the network, or set HF_HOME to a cache that holds it',
        errors.EntryNotFoundError: 'the repository has no such file',
        errors.HFValidationError: 'check the name',
    }
    try:
        yield
    except UserError:
        raise
    except (errors.EntryNotFoundError, errors.HFValidationError, errors.HTTPError, OSError) as error:
        words = next((advice[kind] for kind in advice if isinstance(error, kind)), f'{error}; try again')
        raise UserError(f'cannot get {what} from huggingface.co ({type(error).__name__}): {words}') from error


def _prefix(location: str) -> str | None:
    from huggingface_hub import constants

    prefixes = (SCHEME, 'https://huggingface.co/', 'https://hf.co/', f'{constants.ENDPOINT}/')
    return next((prefix for prefix in prefixes if location.startswith(prefix)), None)


def is_on_hub(location: str) -> bool:
    return _prefix(location) is not None


def hub_file(location: str, again: bool = False) -> Path:
    """The cached copy of ``hf://OWNER/NAME[@REVISION]/FILE``, or of a file's address on the Hub's site."""
    from huggingface_hub import hf_hub_download

    prefix = _prefix(location) or ''
    if not (parts := (_SHORT_FORM if prefix == SCHEME else _WEB_FORM).fullmatch(location.removeprefix(prefix))):
        raise UserError(f'{location} names no file on the Hub; a zoo there is {SCHEME}OWNER/NAME')
    repository, kind, revision = parts['repository'], parts['kind'], unquote(parts['revision'] or 'main')
    with reaching_hub(location):
        names = repository, unquote(parts['file'])
        return Path(
            with_hub_cache(lambda: hf_hub_download(*names, repo_type=kind, revision=revision, force_download=again))
        )


def cached_commits(repository: str) -> list[str]:
    """The commits of a model of which the cache holds files, the last fetched first."""
    model = f'models--{repository.replace("/", "--")}'
    snapshots = [folder for cache in hub_caches() for folder in (cache / model / 'snapshots').glob('*/')]
    return [folder.name for folder in sorted(snapshots, key=lambda folder: -folder.stat().st_mtime)]
