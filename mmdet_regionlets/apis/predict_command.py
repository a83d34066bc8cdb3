"""What `regionlets predict` adds to `predict`: a folder for the results, and a summary."""

import sys
from pathlib import Path
from typing import Any

from ..run_folder import new_folder
from .prediction import predict
from .prediction_folder import RESULTS


def run(out: str | None, **arguments: Any) -> bool:
    """Returns whether an image had to be skipped."""
    folder = Path(out) if out else new_folder(Path('work_dirs', 'predict'))
    try:
        results = predict(out=folder, **arguments)
    except KeyboardInterrupt:
        if (folder / RESULTS).exists():
            print(f'Stopped. The finished images are in {folder / RESULTS}', file=sys.stderr)
        raise
    finally:
        if not out and not any(folder.iterdir()):
            folder.rmdir()
    done = [result for result in results if 'error' not in result]
    objects = sum(len(result['detections']) for result in done)
    print(f'{objects} objects in {len(done)} of {len(results)} images. Pictures and {RESULTS} are in {folder}')
    return len(done) < len(results)
