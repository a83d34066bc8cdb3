"""Draws docs/methods.png from the extractors themselves: python experiments/draw_methods.py"""

from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle

from mmdet_regionlets import models, ops

HEIGHT, WIDTH = 18, 24
ROI = torch.tensor([[0, 5.0, 4, 19, 14]])


def frame(axes: Any, title: str) -> None:
    axes.add_patch(Rectangle(ROI[0, 1:3], *(ROI[0, 3:] - ROI[0, 1:3]), fill=False, linewidth=1.5))
    axes.set(xlim=(0, WIDTH), ylim=(HEIGHT, 0), xticks=[], yticks=[], aspect='equal')
    axes.set_title(title, size=10)


def draw_regions(axes: Any, move: float, title: str) -> None:
    extractor = models.RegionletRoIExtractor(1, [1], regions=2)
    torch.nn.init.normal_(extractor.selection.last.bias, std=move)
    with torch.no_grad():
        footprint = extractor.footprint([torch.ones(1, 1, HEIGHT, WIDTH)], ROI)
    for index, (outline, points) in enumerate(zip(footprint.outlines[0], footprint.points[0], strict=True)):
        axes.add_patch(Polygon(outline, color=f'C{index}', alpha=0.25))
        axes.scatter(*points.T, s=6, color=f'C{index}')
    frame(axes, title)


def draw_weights(axes: Any, extractor: torch.nn.Module, title: str) -> None:
    """The gradient of one bin is the weight that it gives each cell."""
    cells = torch.zeros(1, 1, HEIGHT, WIDTH, requires_grad=True)
    extractor([cells], ROI)[0, 0, 1, 5].backward()
    axes.imshow(cells.grad[0, 0], cmap='Blues', extent=(0, WIDTH, HEIGHT, 0))
    axes.add_patch(Rectangle((15, 4 + 10 / 7), 2, 10 / 7, fill=False, color='C1'))
    frame(axes, title)


def main() -> None:
    torch.manual_seed(3)
    figure = Figure((10, 5.4), dpi=90, layout='constrained')
    top, bottom = figure.subplots(2, 3)
    draw_regions(top[0], 0, 'Regionlets: 2x2 regions at the start')
    draw_regions(top[1], 0.16, 'The same under random transforms')
    bank = models.GaussianBankRoIExtractor(1, [1])
    filters = torch.nn.functional.pad(ops.gaussian_filters(torch.tensor(bank.spreads), 7, False), (1, 1, 1, 1))
    top[2].imshow(filters.view(3, 4, 9, 9).transpose(1, 2).reshape(27, 36), cmap='Blues')
    top[2].set(xticks=range(4, 36, 9), xticklabels=[4, 8, 16, 32], yticks=range(4, 27, 9), yticklabels=[0.5, 1, 2])
    top[2].set_title("The bank's filters, by scale and ratio", size=10)
    draw_weights(bottom[0], models.RoIAlignExtractor(1, [1]), 'What one bin reads: RoIAlign')
    draw_weights(bottom[1], models.GaussianRoIExtractor(1, [1]), 'Naive pooling')
    draw_weights(bottom[2], bank, 'The bank, evenly mixed')
    figure.savefig(Path(__file__).resolve().parents[1] / 'docs' / 'methods.png')


if __name__ == '__main__':
    main()
