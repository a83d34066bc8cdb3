"""The account of a folder: each image and label file is used, or is listed with the reason why not."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .files import is_image
from .records import BadFile, Problem

FORMATS = 'Pascal VOC XML, COCO JSON, YOLO text, labelme JSON, CVAT XML and CSV with a header'


def explain(error: BadFile | UnicodeDecodeError | OSError) -> str:
    """Why a file could not be read."""
    if isinstance(error, UnicodeDecodeError):
        return 'its encoding is not UTF-8; save it as UTF-8'
    return f'cannot read it ({error.strerror})' if isinstance(error, OSError) else str(error)


class Ledger:
    """Readers write into this as they go. `close` then accounts for the files that nobody mentioned.

    Attributes:
        unused: The reason for each file that is not used.
    """

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.used: set[str] = set()
        self.unused: dict[str, str] = {}

    def error(self, kind: str, file: str, message: str) -> None:
        self.problems.append(Problem('error', kind, file, message))

    def warn(self, kind: str, file: str, message: str) -> None:
        self.problems.append(Problem('warning', kind, file, message))

    def pass_over(self, file: str, reason: str) -> None:
        """List a file that nobody would expect to be used, such as a mask or a README."""
        self.unused.setdefault(file, reason)

    def set_aside(self, kind: str, file: str, reason: str) -> None:
        """List a file that the user may have meant to be used, and warn of it."""
        if file not in self.unused:
            self.unused[file] = reason
            self.warn(kind, file, f'{reason}, so it is not used')

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Turn a failure to read ``path`` into an error, and go on."""
        try:
            yield
        except (BadFile, UnicodeDecodeError, OSError) as error:
            self.error('bad-file', path, explain(error))

    def has_errors(self) -> bool:
        return any(problem.severity == 'error' for problem in self.problems)

    def close(self, files: Iterable[str]) -> None:
        """Give each of ``files`` its one entry."""
        faulty = {problem.file for problem in self.problems if problem.severity == 'error'}
        for path in files:
            if path in self.used:
                self.unused.pop(path, None)
            elif path in faulty:
                self.pass_over(path, 'it has an error')
            else:
                self.set_aside('ignored', path, 'it labels no image that is used')

    def counts(self) -> dict[str, dict[str, int]]:
        """How many images and label files are used, and how many are not."""
        used, unused = Counter(map(is_image, self.used)), Counter(map(is_image, self.unused))
        kinds = {'images': True, 'label_files': False}
        return {name: dict(used=used[kind], unused=unused[kind]) for name, kind in kinds.items()}

    def totals(self) -> str:
        images, labels = (f'{n["used"]:,} of {sum(n.values()):,}' for n in self.counts().values())
        return f'{images} images and {labels} label files are used.'
