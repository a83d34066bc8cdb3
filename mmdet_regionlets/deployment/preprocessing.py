"""The test pipeline as tensor operations."""

from typing import Any

import torch
from mmdet.datasets.transforms import PackDetInputs, Resize
from mmdet.models import DetDataPreprocessor
from torch import Tensor, nn

from ..datasets.loading import ResizeAnyShape
from ..errors import UserError
from ..models.detectors.preprocessing import CanvasPreprocessor

_ONE = 2048  # OpenCV resizes bytes in fixed point. Repeating that gives the network the very same pixels.


def _taps(source: Tensor, target: Tensor, length: int, along_x: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each new pixel along an axis: two old ones, and their weights."""
    position = ((torch.arange(length).double() + 0.5) * (1 / (target / source)) - 0.5).float()
    last = source.float() - 1
    position = position.clamp(min=0).minimum(last) if along_x else position
    first = position.floor()
    before, after = (index.clamp(min=0).minimum(last).long() for index in (first, first + 1))
    share = position - first
    return before, after, ((1 - share) * _ONE).round(), (share * _ONE).round()


class Preprocessing(nn.Module):
    """From ``(H, W, 3)`` RGB bytes to the network's input, the resized image's width and height, and the original's."""

    def __init__(self, steps: list[Any], preprocessor: Any) -> None:
        super().__init__()
        resize = steps[0]
        if (
            [type(step) for step in steps] not in ([Resize, PackDetInputs], [ResizeAnyShape, PackDetInputs])
            or (resize.scale is None or resize.backend != 'cv2' or resize.interpolation != 'bilinear')
            or type(preprocessor) not in (DetDataPreprocessor, CanvasPreprocessor)
        ):
            raise UserError('export needs DetDataPreprocessor, and a test pipeline of one bilinear Resize to a scale')
        self.scale, self.keep_ratio, self.preprocessor = resize.scale, resize.keep_ratio, preprocessor

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        own = self.preprocessor
        original, size = torch.tensor([rgb.shape[1], rgb.shape[0]]).double(), torch.tensor(self.scale).double()
        if self.keep_ratio:
            size = (original * torch.minimum(size.max() / original.max(), size.min() / original.min()) + 0.5).floor()
            size = size.clamp(min=1)
        width, height = ((size / own.pad_size_divisor).ceil().long() * own.pad_size_divisor).tolist()
        torch._check(width > 1)
        torch._check(height > 1)
        left, right, a, b = _taps(original[0], size[0], width, True)
        top, bottom, c, d = _taps(original[1], size[1], height, False)

        # Whole numbers are held in floats wide enough for them, and rows are flat: ONNX Runtime is quickest so.
        a, b = (weights[:, None].expand(-1, 3).flatten() for weights in (a, b))

        def lines(rows: Tensor, weights: Tensor) -> Tensor:
            picked = rgb.index_select(0, rows)
            before, after = (picked.index_select(1, columns).flatten(1).float() for columns in (left, right))
            mixed = ((before * a + after * b) * 2**-4).floor()
            return (mixed.double() * (weights.double() * 2**-16)[:, None]).floor().float()

        pixels = ((lines(top, c) + lines(bottom, d) + 2) * 2**-2).floor().view(height, width, 3).permute(2, 0, 1)
        pixels = pixels if own._channel_conversion else pixels.flip(0)  # The pipeline's images are BGR.
        pixels = (pixels - own.mean) / own.std if own._enable_normalize else pixels
        inside = (torch.arange(height) < size[1].long())[:, None] & (torch.arange(width) < size[0].long())
        return torch.where(inside, pixels, own.pad_value)[None], size.float(), original.float()
