"""`regionlets check` on 10,000 and 100,000 generated images: python -m benchmarks.check_scaling [ROW...]"""

import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from .measure import hardware, print_header, print_row

WIDTH, HEIGHT = 64, 40
BOXES = [(n, 2, n + 20, 30) for n in range(5)]
FILE_LENGTH = 1500  # All images have one length, which is the worst case for the search for copies.

Writer = Callable[[Path, list[Path]], None]


def write_images(folder: Path, count: int) -> list[Path]:
    """Clips of five frames that differ a little."""
    rng, paths = np.random.default_rng(0), [folder / f'{n}.jpg' for n in range(count)]
    for n, path in enumerate(paths):
        if n % 5 == 0:
            scene = rng.integers(0, 220, (10, 16, 3), np.uint8)
        frame = Image.fromarray(scene + rng.integers(0, 30, scene.shape, np.uint8)).resize((WIDTH, HEIGHT))
        frame.save(buffer := io.BytesIO(), 'JPEG', quality=40)
        content = buffer.getvalue()
        padding = FILE_LENGTH - len(content)
        path.write_bytes(content[:2] + b'\xff\xfe' + (padding + 2).to_bytes(2, 'big') + b' ' * padding + content[2:])
    return paths


def voc(root: Path, images: list[Path]) -> None:
    corners = '<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>'
    objects = ''.join(f'<object><name>cat</name><bndbox>{corners.format(*box)}</bndbox></object>' for box in BOXES)
    text = f'<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>{objects}</annotation>'
    for image in images:
        image.with_suffix('.xml').write_text(text)


def yolo(root: Path, images: list[Path]) -> None:
    rows = [((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1) for x1, y1, x2, y2 in BOXES]
    text = ''.join(f'0 {x / WIDTH} {y / HEIGHT} {w / WIDTH} {h / HEIGHT}\n' for x, y, w, h in rows)
    (root / 'classes.txt').write_text('cat\n')
    for image in images:
        image.with_suffix('.txt').write_text(text)


def yolo_lists(root: Path, images: list[Path]) -> None:
    yolo(root, images)
    (root / 'data.yaml').write_text('train: train.txt\nval: val.txt\nnames: [cat]\n')
    for split, own in (('train', images[len(images) // 10 :]), ('val', images[: len(images) // 10])):
        (root / f'{split}.txt').write_text(''.join(f'{image}\n' for image in own))


def coco(root: Path, images: list[Path]) -> None:
    """With the absolute paths of another machine."""
    paths = [f'/home/someone/set/{image.relative_to(root)}' for image in images]
    entries = [dict(id=n, file_name=path, width=WIDTH, height=HEIGHT) for n, path in enumerate(paths)]
    boxes = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in BOXES]
    annotations = [dict(image_id=n, category_id=1, bbox=box) for n in range(len(images)) for box in boxes]
    content = dict(images=entries, annotations=annotations, categories=[dict(id=1, name='cat')])
    (root / 'labels.json').write_text(json.dumps(content))


def labelme(root: Path, images: list[Path]) -> None:
    shapes = [dict(label='cat', shape_type='rectangle', points=[box[:2], box[2:]]) for box in BOXES]
    for image in images:
        image.with_suffix('.json').write_text(json.dumps(dict(imagePath=image.name, shapes=shapes)))


def cvat(root: Path, images: list[Path]) -> None:
    boxes = ''.join('<box label="cat" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(*box) for box in BOXES)
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    entries = ''.join(f'<image name="{image.relative_to(root)}" {size}>{boxes}</image>\n' for image in images)
    (root / 'annotations.xml').write_text(f'<annotations>{entries}</annotations>')


def table(root: Path, images: list[Path]) -> None:
    rows = ('{},cat,{},{},{},{}\n'.format(image.relative_to(root), *box) for image in images for box in BOXES)
    (root / 'labels.csv').write_text('filename,class,xmin,ymin,xmax,ymax\n' + ''.join(rows))


# The writer of each row's labels, and whether its folder has splits.
ROWS: dict[str, tuple[Writer, bool]] = {
    'VOC': (voc, True),
    'COCO, absolute paths': (coco, True),
    'YOLO': (yolo, True),
    'YOLO, lists of absolute paths': (yolo_lists, True),
    'labelme': (labelme, True),
    'CVAT': (cvat, True),
    'CSV': (table, True),
    'VOC, automatic split': (voc, False),
    'COCO, automatic split': (coco, False),
}


def write_folder(root: Path, sources: list[Path], write_labels: Writer, has_splits: bool) -> None:
    """Each subfolder has 100 images, with the same names as in every other."""
    images = []
    for n, source in enumerate(sources):
        split = '' if not has_splits else 'val' if n < len(sources) // 10 else 'train'
        images.append(root / split / f'camera{n // 100}' / f'{n % 100}.jpg')
        images[-1].parent.mkdir(parents=True, exist_ok=True)
        images[-1].hardlink_to(source)
    write_labels(root, images)


def seconds_of_check(root: Path) -> tuple[float, float]:
    """On the clock, and of CPU."""
    os.sync()  # Or the disk is still busy with the files.
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([Path(sys.executable).with_name('regionlets'), 'check', root], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    print(hardware())
    print_header('labels', '10,000 images, s', '100,000 images, s', 'ratio', '100,000 images, s of CPU')
    with tempfile.TemporaryDirectory() as pool:
        sources = write_images(Path(pool), 100_000)
        for row in sys.argv[1:] or ROWS:
            timings = []
            for count in (10_000, 100_000):
                with tempfile.TemporaryDirectory() as root:
                    write_folder(Path(root), sources[:count], *ROWS[row])
                    timings.append(seconds_of_check(Path(root)))
            (small, _), (large, cpu) = timings
            print_row(row, f'{small:.1f}', f'{large:.1f}', f'{large / small:.1f}', f'{cpu:.1f}')


if __name__ == '__main__':
    main()
