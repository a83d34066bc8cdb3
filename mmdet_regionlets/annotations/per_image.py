"""What VOC and YOLO share: one label file an image, and splits from lists or folders."""

import os
from collections.abc import Callable
from functools import partial

from .files import Files, read_lines, reporting
from .records import Part, Problems, Record
from .splits import parts_by_folder


class LabelledImages:
    """Pairs label files with their images.

    Args:
        load: Reads one label file, for the given image.
    """

    def __init__(self, files: Files, problems: Problems, load: Callable[[str, str], Record]) -> None:
        self.files, self.problems, self.load = files, problems, load
        self.labels: dict[str, str] = {}

    def add(self, label: str, image: str | None) -> None:
        if image is None:
            self.problems.error('missing-image', label, 'its image is not in the folder; add it, or remove this file')
        elif (other := self.labels.setdefault(image, label)) != label:
            self.problems.error('bad-file', label, f'{other} labels the same image; remove one of them')

    def read(self, images: list[str]) -> list[Record]:
        records = []
        for image in images:
            if label := self.labels.get(image):
                with reporting(self.problems, label):
                    records.append(self.load(label, image))
            else:
                self.problems.warn('no-labels', image, 'it has no label file, so it counts as an image without objects')
                records.append(Record(image, image))
        return records

    def candidates(self) -> list[str]:
        """The images of every folder that holds a labelled one. Masks and previews lie elsewhere."""
        folders = {os.path.dirname(image) for image in self.labels}
        return [image for image in self.files.images if os.path.dirname(image) in folders]

    def listed(self, path: str) -> list[str]:
        """The images that a text file lists, one stem or path a line."""
        images = []
        with reporting(self.problems, path):
            for line in filter(None, read_lines(path)):
                if image := self.files.image_named(line, path):
                    images.append(image)
                else:
                    self.problems.error('missing-image', path, f'it lists {line[:200]!r}, which is not in the folder')
        return images

    def parts(self, splits: list[tuple[str, list[str]]]) -> list[Part]:
        """Parts for named lists of images or, with no list, for the images' folders."""
        if not any(images for _, images in splits):
            return parts_by_folder(self.files, self.candidates(), self.read)
        used = {image for _, images in splits for image in images}
        for image in self.labels:
            if image not in used:
                self.problems.warn('unlisted', image, 'no split lists it, so it is not used')
        return [Part(name, partial(self.read, images)) for name, images in splits]
