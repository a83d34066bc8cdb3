"""Reads a video's frames as a player shows them, and writes frames as an MP4 that any player opens.

Both use PyAV, which is imported only when there is a video. OpenCV's wheels cannot write H.264, keep the frames'
times, or tell a damaged file from a short one.
"""

import os
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..annotations.files import suffix
from ..annotations.images import MAX_PIXELS
from ..annotations.records import BadFile
from ..paths import StrPath

VIDEO_SUFFIXES = frozenset(
    ('.3gp', '.avi', '.flv', '.m2ts', '.m4v', '.mkv', '.mov', '.mp4', '.mpeg', '.mpg', '.mts', '.ts', '.webm', '.wmv')
)

_USUAL_RATE = Fraction(25)  # For a file that states none.
_MISSING_SECONDS = 0.5  # A file that ends this much earlier than it says was cut short.
_TICK = Fraction(1, 90000)
_BT709, _LIMITED_RANGE = 1, 1  # FFmpeg's numbers.


class Moment(NamedTuple):
    """Where a frame stands in its video."""

    number: int
    time: float
    """Seconds since the first frame."""
    rate: Fraction
    """The video's frames a second, on average."""
    expected: int
    """About how many frames the video has, or 0 if it does not say."""


def is_video(path: StrPath) -> bool:
    return suffix(os.fspath(path)) in VIDEO_SUFFIXES


def read_frames(path: StrPath) -> Generator[tuple[Moment, np.ndarray], None, None]:
    """Each frame as ``(H, W, 3)`` uint8 BGR. A damaged file gives all that can be read, and then raises `BadFile`."""
    import av

    # Before release 19, PyAV refuses a file whose title is not UTF-8 unless it is told otherwise.
    lenient: dict[str, Any] = dict(metadata_errors='replace') if int(av.__version__.partition('.')[0]) < 19 else {}
    try:
        # With an absolute path, FFmpeg takes no name for a URL.
        with av.open(os.path.abspath(path), **lenient) as container:
            yield from _shown_frames(container)
    except OSError as error:
        raise BadFile(f'cannot read it ({error.strerror})') from error
    except av.FFmpegError as error:
        raise BadFile(f'it is not a video, or is damaged ({error.strerror}); replace or remove it') from error


def _shown_frames(container: Any) -> Iterator[tuple[Moment, np.ndarray]]:
    from av.video.reformatter import VideoReformatter

    stream = container.streams.best('video')
    if stream is None or stream.codec_context is None:
        raise BadFile('it holds no video that can be decoded')
    rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
    rate = Fraction(rate.numerator, rate.denominator)  # Since release 19, PyAV has a type of its own.
    expected = stream.frames or round(_stated_seconds(container) * rate)
    stretch = stream.sample_aspect_ratio or 1  # The pixels of DVDs and of some cameras are not square.
    converter, matrix, start, time = VideoReformatter(), None, 0.0, 0.0
    for number, frame in enumerate(_decoded_frames(container, stream)):
        stated = _stated_time(frame, container)
        if number == 0:
            matrix, start = _display_matrix(frame), stated or 0.0
        elif stated is not None and stated - start > time:
            time = stated - start
        else:  # It has no time, or the clock has jumped back, as where recordings were joined.
            time += float(1 / rate)
        width = max(1, round(frame.width * stretch))
        if width * frame.height > MAX_PIXELS:
            raise BadFile(f'its frames have more than {MAX_PIXELS // 10**6} megapixels; shrink them')
        pixels = converter.reformat(frame, width, frame.height, 'bgr24').to_ndarray()
        yield Moment(number, time, rate, expected), _turned(pixels, matrix)


def _stated_time(frame: Any, container: Any) -> float | None:
    """AVI stores no time to show a frame at, and FFmpeg's guesses are out of order. The time to decode it serves."""
    ticks = frame.dts if container.format.name == 'avi' else frame.pts
    return None if ticks is None or not frame.time_base else float(ticks * frame.time_base)


def _stated_seconds(container: Any) -> float:
    return (container.duration or 0) / 1e6


def _decoded_frames(container: Any, stream: Any) -> Iterator[Any]:
    """Goes on past damage, as players do, and raises `BadFile` for it at the end."""
    import av

    count, end, damaged_at = 0, 0.0, None
    for packet in container.demux():  # The sound too, since the stated length is that of the longest stream.
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        try:
            frames = packet.decode()
            is_damaged = packet.is_corrupt or any(frame.is_corrupt for frame in frames)
        except av.FFmpegError:
            frames, is_damaged = [], True
        if is_damaged and damaged_at is None:
            damaged_at = count
        count += len(frames)
        yield from frames
    if not count:
        raise BadFile('none of its frames can be decoded; replace or remove it')
    if 0 < end < (stated := _stated_seconds(container)) - _MISSING_SECONDS:
        raise BadFile(f'the video is cut short, at {end:.1f} of its {stated:.1f} seconds; {count} frames were read')
    if damaged_at is not None:
        raise BadFile(f'the video is damaged near frame {damaged_at}; {count} frames were read')


def _display_matrix(frame: Any) -> np.ndarray | None:
    """Phones store frames as the sensor lies. The row ``(x, y)`` times this matrix is where a pixel is shown."""
    stored = frame.side_data.get('DISPLAYMATRIX')
    return None if stored is None else np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2]


def _turned(pixels: np.ndarray, matrix: np.ndarray | None) -> np.ndarray:
    if matrix is not None:
        if abs(matrix[0, 1]) > abs(matrix[0, 0]):
            pixels, matrix = cv2.transpose(pixels), matrix[::-1]
        if matrix[0, 0] < 0:
            pixels = cv2.flip(pixels, 1)
        if matrix[1, 1] < 0:
            pixels = cv2.flip(pixels, 0)
    return np.ascontiguousarray(pixels)


class VideoWriter:
    """H.264 with 4:2:0 colour. That needs even sides, so an odd one gets its last row or column twice.

    Args:
        size: Width and height. A frame of another size is resized.
    """

    def __init__(self, path: Path, size: tuple[int, int], rate: Fraction) -> None:
        import av
        from av.video.reformatter import VideoReformatter

        self._size, self._converter, self._last_tick = size, VideoReformatter(), -1
        self._container = av.open(os.path.abspath(path), 'w', format='mp4', options={'movflags': '+faststart'})
        options = {'preset': 'ultrafast', 'crf': '22'}  # A slower preset takes its time from the network.
        self._stream: Any = self._container.add_stream('libx264', rate.limit_denominator(1001), options=options)
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)
        codec.pix_fmt, codec.time_base, codec.color_range = 'yuv420p', _TICK, _LIMITED_RANGE
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        self._frame_ticks = round(1 / rate / _TICK)

    def add(self, pixels: np.ndarray, time: float) -> None:
        import av

        if pixels.shape[1::-1] != self._size:
            pixels = cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA)
        width, height = self._size
        if width % 2 or height % 2:
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = self._converter.reformat(
            av.VideoFrame.from_numpy_buffer(pixels, 'bgr24'),
            format='yuv420p',
            dst_colorspace=_BT709,
            dst_color_range=_LIMITED_RANGE,
        )
        self._last_tick = max(round(time / _TICK), self._last_tick + 1)
        frame.pts, frame.time_base = self._last_tick, _TICK
        self._encode(frame)

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._frame_ticks  # It counts for the last frame alone.
            self._container.mux(packet)

    def close(self) -> None:
        with self._container:
            self._encode(None)
