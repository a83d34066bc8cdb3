"""Videos into `predict`, and out of it."""

import json
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from mmdet_regionlets import Predictor, UserError
from mmdet_regionlets.cli import main
from mmdet_regionlets.inference.video import VideoWriter, read_frames
from mmdet_regionlets.visualization.detections import draw_detections

from .clips import played, write_clip


@pytest.fixture(scope='module')
def predictor(trained):
    return Predictor(trained[0])


@pytest.fixture(scope='module')
def frames(trained):
    return [cv2.imread(str(path))[:95, :127] for path in sorted((trained[1] / 'val').glob('*.png'))[:5]]


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8))


def test_each_frame_gets_its_own_result_and_is_drawn_in_a_common_kind_of_video(trained, predictor, frames, capsys):
    write_clip('clip.MOV', frames, rate := Fraction(30000, 1001))
    assert main(['predict', str(trained[0]), 'clip.MOV', '--out', 'out', '--min-score', '0.3']) == 0
    results = json.loads(Path('out/predictions.json').read_text())
    assert [result['detections'] for result in results] == [predictor(frame, min_score=0.3) for frame in frames]
    assert [(each['frame'], each['width'], each['height']) for each in results] == [(n, 127, 95) for n in range(5)]
    assert [result['time'] for result in results] == pytest.approx(np.arange(5) * 1001 / 30000, abs=1e-4)
    assert {result['video'] for result in results} == {'out/clip.det.mp4'} and '5 frames' in capsys.readouterr().out
    with av.open('out/clip.det.mp4') as container:
        (stream,) = container.streams
        assert (stream.codec_context.name, stream.pix_fmt, stream.average_rate) == ('h264', 'yuv420p', rate)
    shown = played('out/clip.det.mp4')[0]
    assert np.shape(shown) == (5, 96, 128, 3) and any(result['detections'] for result in results)
    for picture, frame, result in zip(shown, frames, results, strict=True):
        expected = draw_detections(frame, result['detections'])
        if (marked := (expected != frame).any(axis=2)).any():
            to_drawn, to_bare = (
                abs(picture[:95, :127].astype(int) - each)[marked].mean() for each in (expected, frame)
            )
            assert to_drawn < to_bare / 2


@pytest.mark.parametrize('turn', [(90,), (-90,), (180,), (0, True), (90, True)])
def test_frames_are_turned_as_a_player_shows_them(turn):
    stored = noise(2)
    read = [pixels for _, pixels in read_frames(write_clip('phone.mp4', stored, turn=turn))]
    expected = [np.rot90(each, turn[0] // 90)[:, :: -1 if turn[1:] else 1] for each in stored]
    assert np.array_equal(read, expected)
    assert turn[1:] or np.array_equal(read, played('phone.mp4')[0])


def test_pixels_that_are_not_square_are_stretched():
    write_clip('dvd.mp4', noise(1), sample_aspect_ratio=Fraction(3, 2))
    assert [pixels.shape for _, pixels in read_frames('dvd.mp4')] == [(48, 96, 3)]


def test_colours_survive_writing_and_reading():
    colours = np.array([[30, 200, 40], [220, 30, 30], [20, 20, 230], [0, 0, 0], [255, 255, 255]], np.uint8)
    writer = VideoWriter(Path('flat.mp4'), (32, 32), Fraction(25))
    for index, colour in enumerate(colours):
        writer.add(np.tile(colour, (32 + 8 * index, 32, 1)), index / 25)
    writer.close()
    assert np.array([pixels[9, 9] for _, pixels in read_frames('flat.mp4')], int) == pytest.approx(colours, abs=4)
    with av.open('flat.mp4') as container:  # Green's luma by BT.709, which the file states. BT.601 would give 130.
        frame = next(container.decode(video=0))
        luma = 16 + 219 / 255 * (colours[0] @ [0.0722, 0.7152, 0.2126])
        assert frame.colorspace == 1 and frame.to_ndarray()[9, 9] == pytest.approx(luma, abs=2)


def test_uneven_times_are_kept(predictor, frames):
    ticks = [0, 40, 50, 700, 1000]
    results = list(predictor.stream(write_clip('screen.mkv', frames, ticks=ticks), out='out'))
    assert [1000 * result['time'] for result in results] == pytest.approx(ticks)
    assert played('out/screen.det.mp4')[1] == pytest.approx(ticks)


@pytest.mark.parametrize(
    ('name', 'codec'),
    [('a.avi', 'libx264'), ('b.avi', 'mpeg4'), ('a.ts', 'libx264'), ('a.webm', 'libvpx'), ('a.mpg', 'mpeg2video')],
)
def test_other_containers_give_every_frame_on_time(name, codec, frames):
    panning = [np.roll(frames[0][:94, :126], shift, axis=1) for shift in range(20)]
    times = [moment.time for moment, _ in read_frames(write_clip(name, panning, codec=codec))]
    assert times == pytest.approx(np.arange(20) / 25, abs=1e-3)


def test_sound_that_outlasts_the_picture_is_no_damage():
    with av.open('talk.mkv', 'w') as container:
        video, sound = container.add_stream('mpeg4', 25, width=64, height=48), container.add_stream('pcm_s16le', 8000)
        container.mux([*video.encode(av.VideoFrame.from_ndarray(noise(1)[0], 'bgr24')), *video.encode()])
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 48000), np.int16))
        samples.sample_rate = 8000
        container.mux([*sound.encode(samples), *sound.encode()])
    assert len(list(read_frames('talk.mkv'))) == 1


@pytest.mark.parametrize('name', ['a.mp4', 'a.mkv', 'a.avi'])
@pytest.mark.parametrize('damage', ['cut', 'hole'])
def test_a_damaged_video_gives_what_is_left_and_then_an_error(name, damage, predictor, frames):
    options = {'movflags': 'faststart'} if name == 'a.mp4' else {}
    content = Path(write_clip(name, noise(16), 8, codec='libx264', options=options, gop_size=4)).read_bytes()
    half = len(content) // 2
    Path(name).write_bytes(content[:half] + (b'' if damage == 'cut' else bytes(3000) + content[half + 3000 :]))
    *read, error, after = predictor.stream([name, frames[0]], out='out')
    assert f'{len(read)} frames were read' in error['error'] and error['image'] == name and 'detections' in after
    assert 4 < len(read) == len(played('out/a.det.mp4')[0])
    assert (read[-1]['time'] == 15 / 8) == (damage == 'hole') or name == 'a.avi'  # AVI only counts its frames.


def test_what_is_no_video_is_skipped(predictor):
    Path('empty.mp4').touch()
    Path('text.mkv').write_text('no video')
    results = list(predictor.stream(['empty.mp4', 'text.mkv', 'missing.mov'], out='out'))
    assert ['not a video' in each['error'] for each in results] == [True, True, False]
    assert 'No such file' in results[2]['error'] and [path.name for path in Path('out').iterdir()] == [
        'predictions.json'
    ]
    with pytest.raises(UserError, match='it is a video'):
        predictor('text.mkv')


def test_u7_a_loop_that_stops_early_leaves_a_video_that_plays(predictor, frames):
    results = predictor.stream(write_clip('long.mp4', frames * 6), out='out', regions=True)
    assert [next(results)['frame'] for _ in range(3)] == [0, 1, 2]
    results.close()
    shown = played('out/long.det.mp4')[0]
    assert 3 <= len(shown) == len(json.loads(Path('out/predictions.json').read_text())) < 10
    assert shown[0].shape == (666, 890, 3)


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    with av.open(str(path := tmp_path / 'titled.mkv'), 'w') as container:
        container.metadata['title'] = 'cafX-title'
        stream = container.add_stream('mpeg4', rate=25, width=64, height=48)
        frame = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8), format='bgr24')
        container.mux([*stream.encode(frame), *stream.encode()])
    assert b'cafX-title' in (content := path.read_bytes())
    path.write_bytes(content.replace(b'cafX-title', b'caf\xe9-title'))
    assert [pixels.shape for _, pixels in read_frames(path)] == [(48, 64, 3)]
