"""What `regionlets predict` adds to `predict`: a folder for the results, and a summary. It keeps no result."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ..annotations.files import is_image
from ..errors import UserError, counted, needing_space
from ..inference.folder import RESULTS
from ..inference.sources import expand
from ..inference.video import is_video
from ..run_folder import new_folder
from .prediction import predict_each


def run(images: Sequence[str], out: str | None, format: str | None, **arguments: Any) -> bool:
    """Returns whether something could not be read."""
    files: Any = expand(images)
    if out and not os.path.exists(out) and _is_named_as_a_file(out):
        raise UserError(f"--out takes a folder, and {out} is a file's name; leave out its suffix")
    folder = Path(out) if out else new_folder(Path('work_dirs', 'predict'))
    counts: Counter[str] = Counter()
    try:
        results = predict_each(images=files, out=folder, format=format, **arguments)
        if not any(map(os.path.lexists, files)):  # Or a mistyped name would use up the folder.
            raise UserError(f'{files[0]} does not exist' + ', and nor do the other files' * (len(files) > 1))
        with needing_space(folder, 'free some space, or pass another --out'), closing(results):
            for result in results:
                counts['errors' if 'error' in result else 'frame' if 'frame' in result else 'image'] += 1
                counts['objects'] += len(result.get('detections', ()))
    except KeyboardInterrupt:
        if (folder / RESULTS).exists():
            print(f'Stopped. The finished images are in {folder / RESULTS}', file=sys.stderr)
        raise
    finally:
        if not out and not any(folder.iterdir()):
            folder.rmdir()
    seen = ' and '.join(counted(counts[kind], kind) for kind in ('image', 'frame') if counts[kind])
    skipped = f'; {counts["errors"]} of the files had errors' if counts['errors'] else ''
    if seen:
        print(
            f'{counted(counts["objects"], "object")} in {seen}{skipped}. What was drawn and {RESULTS} are in {folder}'
        )
    else:
        print(f'No image could be read. The errors are in {folder / RESULTS}')
    if format and counts['objects']:
        print(f'It is also a {format.upper()} data set: regionlets check {shlex.quote(str(folder))}')
    return counts['errors'] > 0


def _is_named_as_a_file(path: str) -> bool:
    return is_image(path) or is_video(path) or path.endswith(('.json', '.csv'))
