"""Does each comparison detector learn? python -m benchmarks.comparison_detectors {fit,held-out} FOLDER

Each is its zoo config on ImageNet ResNet-18, with narrow layers and small images. `fit` trains and tests on 16 images;
`held-out` uses the folder's own splits. Run it again to go on; finished runs are only read.
"""

import argparse
import json
import shutil
from pathlib import Path

import mmdet_regionlets
from devtools.small_detectors import DETECTORS, settings
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.run_folder import last_checkpoint

from .measure import print_header, print_row


def first_images(data: str, folder: Path, count: int = 16) -> Path:
    """A VOC folder that trains and tests on the first training images of ``data``, which is a VOC folder too."""
    source = Folder(data)
    images = sorted(Path(record.image) for record in source.select(source.roles['train']))[:count]
    for name in ('JPEGImages', 'Annotations', 'ImageSets/Main'):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for image in images:
        shutil.copyfile(image, folder / 'JPEGImages' / image.name)
        labels = Path('Annotations', image.with_suffix('.xml').name)
        shutil.copyfile(image.parents[1] / labels, folder / labels)
    for split in ('trainval', 'test'):
        (folder / 'ImageSets' / 'Main' / f'{split}.txt').write_text(''.join(f'{image.stem}\n' for image in images))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('check', choices=['fit', 'held-out'])
    parser.add_argument('data')
    parser.add_argument('--only', nargs='+', choices=DETECTORS, default=list(DETECTORS))
    parser.add_argument('--steps', type=int, default=400)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/comparison-detectors'))
    args = parser.parse_args()
    data, scores = first_images(args.data, args.work_dir / 'images') if args.check == 'fit' else args.data, {}
    for name in args.only:
        run = args.work_dir / f'{args.check}-{args.steps}' / name.replace(' ', '-')
        if not last_checkpoint(run):
            options = dict(work_dir=run, resume=True, amp=True, cfg_options=settings(name, args.steps))
            mmdet_regionlets.train(DETECTORS[name][0], data, **options)
        if not (result := run / 'metrics.json').exists():
            result.write_text(json.dumps(mmdet_regionlets.test(run, work_dir=run / 'test', amp=True)))
        scores[name] = json.loads(result.read_text())
    print_header('detector', 'mAP50', 'mAP70')
    for name, row in scores.items():
        print_row(name, *(f'{100 * row[key]:.1f}' for key in ('mAP50', 'mAP70')))


if __name__ == '__main__':
    main()
