"""`--regions` of `train` and `test`: the learned regions in a report."""

from pathlib import Path
from typing import Any

from ..visualization.report import examples
from ..visualization.report.markup import tag
from ..visualization.report.page import update_report
from .predictor import Predictor

_SAMPLES = 8


def sample_images(dataset: Any) -> list[str]:
    """A few images from all over a data set."""
    return [dataset.get_data_info(i)['img_path'] for i in range(0, len(dataset), -(-len(dataset) // _SAMPLES))]


def add_regions(report: Path, title: str, predictor: Predictor, images: list[str]) -> None:
    """Validation keeps no regions, so the network runs again on these images."""
    if predictor.has_regions:
        best = ((image, predictor(image, regions=True)[:1]) for image in images)
        section = examples.regions((image, detection) for image, found in best for detection in found)
    else:
        section = tag('p', 'This detector learns no regions.')
    update_report(report, {'regions': section}, title)
