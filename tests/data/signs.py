"""Generated folders whose classes do, or do not, mirror each other."""

import json
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_FONT = ImageFont.truetype(Path(matplotlib.get_data_path(), 'fonts', 'ttf', 'DejaVuSans-Bold.ttf'), 48)


def glyph(text, mirrored=False):
    mask = Image.new('L', (60 * len(text) + 40, 100))
    ImageDraw.Draw(mask).text((20, 10), text, 255, _FONT)
    return ImageOps.mirror(mask) if mirrored else mask


def write_signs(root, masks, images=40, tilt=15, halves=False, seed=0, split='train'):
    """Two of the ``masks``, by class, on each image, in any size and colour. With ``halves``, the first two classes
    keep to the left and to the right."""
    rng, names = np.random.default_rng(seed), list(masks)
    (folder := Path(root, split)).mkdir(parents=True)
    content = dict(images=[], annotations=[], categories=[dict(id=i, name=name) for i, name in enumerate(names)])
    for index in range(images):
        ground = Image.fromarray(rng.integers(0, 100, (5, 5, 3), np.uint8)).resize((128, 128), Image.Resampling.BICUBIC)
        for half in (0, 1):
            label = half if halves else int(rng.integers(len(names)))
            mask = masks[names[label]].rotate(rng.uniform(-tilt, tilt), Image.Resampling.BILINEAR, expand=True)
            side = int(rng.integers(28, 56))
            mask = ImageOps.contain(mask.crop(mask.getbbox()), (side, side))
            x, y = 64 * half + int(rng.integers(64 - mask.width)), int(rng.integers(128 - mask.height))
            ground.paste(tuple(rng.integers(130, 256, 3).tolist()), (x, y), mask)
            box = dict(image_id=index, category_id=label, bbox=[x, y, *mask.size])
            content['annotations'].append(dict(box, id=len(content['annotations']) + 1))
        (ImageOps.invert(ground) if rng.random() < 0.5 else ground).save(folder / f'{index}.png', compress_level=1)
        content['images'].append(dict(id=index, file_name=f'{index}.png', width=128, height=128))
    (folder / 'annotations.json').write_text(json.dumps(content))
