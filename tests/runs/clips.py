"""Small videos, and a second decoder to read them with."""

from fractions import Fraction

import av
import cv2
import numpy as np


def write_clip(path, frames, rate=25, *, codec='libx264rgb', ticks=None, turn=None, options=None, **settings):
    """By default without loss. ``ticks`` are the frames' times in milliseconds."""
    with av.open(str(path), 'w', options=options or {}) as container:
        stream = container.add_stream(codec, rate, options={'qp': '0'} if codec == 'libx264rgb' else {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = 'bgr24' if codec == 'libx264rgb' else 'yuv420p'
        for name, value in (settings | (dict(time_base=Fraction(1, 1000)) if ticks else {})).items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), 'bgr24')
            if ticks:
                frame.pts, frame.time_base = ticks[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)


def played(path):
    """(frames, their times in milliseconds, frames a second), as OpenCV reads them."""
    capture, frames, times = cv2.VideoCapture(str(path)), [], []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
        times.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    return frames, times, capture.get(cv2.CAP_PROP_FPS)
