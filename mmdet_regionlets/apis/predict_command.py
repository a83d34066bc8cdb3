"""What `regionlets predict` adds to `predict`: a folder for the results, and a summary. It keeps no result."""

import shlex
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from ..errors import needing_space
from ..inference.folder import RESULTS
from ..run_folder import new_folder
from .prediction import predict_each


def run(out: str | None, format: str | None, **arguments: Any) -> bool:
    """Returns whether something could not be read."""
    folder = Path(out) if out else new_folder(Path('work_dirs', 'predict'))
    counts: Counter[str] = Counter()
    try:
        results = predict_each(out=folder, format=format, **arguments)
        with needing_space(folder, 'free some space, or pass another --out'), closing(results):
            for result in results:
                counts['errors' if 'error' in result else 'frames' if 'frame' in result else 'images'] += 1
                counts['objects'] += len(result.get('detections', ()))
    except KeyboardInterrupt:
        if (folder / RESULTS).exists():
            print(f'Stopped. The finished images are in {folder / RESULTS}', file=sys.stderr)
        raise
    finally:
        if not out and not any(folder.iterdir()):
            folder.rmdir()
    seen = ' and '.join(f'{counts[kind]} {kind}' for kind in ('images', 'frames') if counts[kind]) or '0 images'
    skipped = f'; {counts["errors"]} of the files had errors' if counts['errors'] else ''
    print(f'{counts["objects"]} objects in {seen}{skipped}. What was drawn and {RESULTS} are in {folder}')
    if format and counts['objects']:
        print(f'It is also a {format.upper()} data set: regionlets check {shlex.quote(str(folder))}')
    return counts['errors'] > 0
