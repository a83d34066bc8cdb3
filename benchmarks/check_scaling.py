"""`regionlets check` on 10,000 and 100,000 generated images: python -m benchmarks.check_scaling"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from tests.data.layouts import NAMES, SIZE, coco, xml, yolo

from .measure import hardware, print_header, print_row

OBJECTS = [('zebra', (n, 2, n + 20, 30)) for n in range(5)]


def write_folders(root: Path, count: int) -> None:
    """All images have one length, which is the worst case for the search for copies."""
    Image.effect_noise(SIZE, 50).convert('RGB').save(buffer := io.BytesIO(), 'JPEG', comment=b'########')
    for split, numbers in (('train', range(count // 10, count)), ('val', range(count // 10))):
        for kind in ('voc', 'coco', 'yolo'):
            (root / kind / split).mkdir(parents=True)
        (root / 'coco' / split / 'labels.json').write_text(coco(dict.fromkeys(numbers, OBJECTS)))
        for n in numbers:
            (image := root / f'voc/{split}/{n}.jpg').write_bytes(buffer.getvalue().replace(b'########', b'%8d' % n))
            for kind in ('coco', 'yolo'):
                (root / f'{kind}/{split}/{n}.jpg').hardlink_to(image)
            (root / f'voc/{split}/{n}.xml').write_text(xml(OBJECTS))
            (root / f'yolo/{split}/{n}.txt').write_text(yolo(OBJECTS))
    (root / 'yolo/classes.txt').write_text('\n'.join(NAMES))


def main() -> None:
    seconds: dict[str, list[float]] = {'voc': [], 'coco': [], 'yolo': []}
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as root:
            write_folders(Path(root), count)
            os.sync()  # Or the disk is still busy with them.
            for kind, own in seconds.items():
                start = time.perf_counter()
                command = [Path(sys.executable).with_name('regionlets'), 'check', Path(root, kind)]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                own.append(time.perf_counter() - start)
    print(hardware())
    print_header('format', '10,000 images, s', '100,000 images, s', 'ratio')
    for kind, (small, large) in seconds.items():
        print_row(kind, f'{small:.1f}', f'{large:.1f}', f'{large / small:.1f}')


if __name__ == '__main__':
    main()
