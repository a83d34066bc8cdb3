"""From samples of any depth, with or without opacity, to three channels of bytes. docs/prediction.md has the rules."""

import numpy as np

_FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)  # Fractions, and 8 to 16 bits.
_NO_DATA = -9999  # Maps and depth images mark their gaps with this value, or with a lower one.
_GROUNDS = (255, 0, 128)  # White is preferred, then black.
_NEAR = 64  # Colours that differ by less than this in every channel are hard to tell apart.


def to_colour_bytes(samples: np.ndarray) -> np.ndarray:
    """``(H, W, 3)`` uint8 from grey or colour samples, whose second or fourth channel, if any, is their opacity."""
    samples = np.atleast_3d(samples)
    has_opacity = samples.shape[2] in (2, 4)
    colours = samples[..., :-1] if has_opacity else samples
    if colours.dtype != np.uint8:
        colours = to_bytes(colours)
    if has_opacity:
        colours = _on_a_ground(colours, samples[..., -1:])
    return colours.repeat(3, axis=2) if colours.shape[2] == 1 else colours


def to_bytes(values: np.ndarray) -> np.ndarray:
    """Samples of any type as uint8, with their contrast."""
    known = values if values.dtype.kind == 'u' else values[np.isfinite(values) & (values > _NO_DATA)].astype(float)
    black, white = _black_and_white(known) if known.size else (0, 1)
    scaled = values.astype(float)
    scaled -= black
    scaled *= 255 / (white - black)
    np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)  # fmax also turns NaN into 0.
    return scaled.round(out=scaled).astype(np.uint8)


def _black_and_white(values: np.ndarray) -> tuple[float, float]:
    """The values that become 0 and 255."""
    least, most = float(values.min()), float(values.max())
    low, high = np.quantile(values, [0.001, 0.999])
    if low == high:
        low, high = least, most
    full_scale = next((scale for scale in _FULL_SCALES if most <= scale), np.inf)
    if least == most or (least >= 0 and high - low >= full_scale / 8):
        return 0, full_scale
    # A hot pixel must not darken the rest, and a tiny object must still stand out from it.
    return max(least, low - (high - low)), min(most, high + (high - low))


def _on_a_ground(colours: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Lay the image on the ground that hides the least of it."""
    if opacity.min() == opacity.max():  # Opaque, or a channel that the writer left unused.
        return colours
    share = (opacity / opacity.max()).astype(np.float32)
    visible = colours[share[..., 0] > 0.5].astype(np.int16)
    ground = min(_GROUNDS, key=lambda grey: (abs(visible - grey) < _NEAR).all(axis=1).sum())
    return (colours * share + ground * (1 - share)).round().astype(np.uint8)
