"""Attention at the CPU's full speed. PyTorch's fused kernel multiplies with MKL; see `products`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .products import avoids_mkl, product

_QUERIES_AT_ONCE = 2048  # Bounds the memory of the weights, however large the image is.


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """``F.scaled_dot_product_attention`` for ``(B, N, heads, D)`` tensors. The result has that layout too."""
    if queries.requires_grad or keys.requires_grad or values.requires_grad or not avoids_mkl(queries):
        queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
        return F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2)
    out = queries.new_empty(queries.shape)
    queries = queries * queries.shape[3] ** -0.5
    with torch.autocast('cpu', enabled=False):
        for image in range(len(out)):
            for head in range(out.shape[2]):
                own_keys, own_values = keys[image, :, head].contiguous().T, values[image, :, head].contiguous()
                parts = (each[image, :, head].split(_QUERIES_AT_ONCE) for each in (queries, out))
                for some, slot in zip(*parts, strict=True):
                    slot.copy_(product(product(some.contiguous(), own_keys).softmax(1), own_values))
    return out
