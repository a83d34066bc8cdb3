"""What a run folder holds, and how a new run gets one of its own."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import UserError

BEST = 'best.pth'
CONFIG = 'config.py'
HISTORY = 'history.jsonl'
PLAN = 'plan.json'
REPORT = 'report.html'
SHOWN_SCORE = 0.3  # The score threshold of weights that store none.

_STEP = re.compile(r'(?:epoch|iter)_(\d+)(?:_iter_(\d+))?\.pth')  # With both, a save between two epochs.


def last_checkpoint(run: Path) -> Path | None:
    """Found by name, since ``last_checkpoint`` holds a path that a move or a kill can spoil."""
    matches = {path: match for path in run.glob('*.pth') if (match := _STEP.fullmatch(path.name))}
    steps = {(int(match[1]), int(match[2] or 0)): path for path, match in matches.items()}
    return steps[max(steps)] if steps else None


def best_checkpoint(run: Path) -> Path:
    best = [run / BEST] if (run / BEST).is_file() else sorted(run.glob('best_*.pth'))
    if found := best[0] if len(best) == 1 else last_checkpoint(run):
        return found
    raise UserError(f'{run} holds no checkpoint; give a run folder, a weights file or a zoo name')


def refuse_overwrite(run: Path) -> None:
    if any(run.glob('*.pth')):
        raise UserError(f'{run} holds an earlier run; pass --resume to go on with it, or another --work-dir')


def is_run(folder: Path) -> bool:
    """Whether a run has begun in ``folder``."""
    return (folder / PLAN).exists() or (folder / HISTORY).exists() or last_checkpoint(folder) is not None


def refuse_foreign_config(run: Path) -> None:
    if (run / CONFIG).exists() and not is_run(run):
        raise UserError(f'the run would overwrite {run / CONFIG}; rename that file, or pass another --work-dir')


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """Keep other runs out of the folder. The system drops the lock when this process ends, however it ends."""
    from filelock import FileLock, Timeout  # Slow to import, and `regionlets --help` imports this module.

    run.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(run / '.lock').acquire(timeout=0)
    except Timeout as error:
        raise UserError(f'another run is training in {run}; wait for its end, or pass another --work-dir') from error
    with held:
        yield


def _series(base: Path) -> Iterator[Path]:
    return (base if n == 1 else base.with_name(f'{base.name}_{n}') for n in itertools.count(1))


def new_folder(base: Path) -> Path:
    """Make ``base``, or else ``base_2``, ``base_3``, and so on: one after the last that exists."""
    for path in itertools.islice(_series(base), _last_number(base), None):
        try:
            path.mkdir(parents=True)
            return path
        except FileExistsError:
            continue
    raise AssertionError('the series has no end')


def next_folder(base: Path) -> Path:
    """The name that `new_folder` would give now."""
    return next(itertools.islice(_series(base), _last_number(base), None))


def latest_folder(base: Path) -> Path:
    """The last of that series with a checkpoint, or else the last."""
    folders = list(itertools.islice(_series(base), max(1, _last_number(base))))[::-1]
    return next((folder for folder in folders if last_checkpoint(folder)), folders[0])


def _last_number(base: Path) -> int:
    pattern = re.compile(re.escape(base.name) + r'(?:_(\d{1,4}))?')
    return max(
        (int(found[1] or 1) for path in base.parent.glob('*') if (found := pattern.fullmatch(path.name))), default=0
    )


def read_history(run: Path) -> list[dict[str, Any]]:
    """Rows of losses and of metrics, each with its ``step``."""
    path = run / HISTORY
    lines = path.read_text(encoding='utf-8').splitlines() if path.exists() else []
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise UserError(f'{path} is damaged; copy it again, or remove it') from error
