"""Class names in the pictures that `predict` draws."""

import matplotlib.font_manager
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from mmdet_regionlets.visualization import detections, lettering


def write_font(path, letter):
    """A font with one letter, which is a filled square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 1000), (1000, 1000), (1000, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(['.notdef', 'square'])
    builder.setupCharacterMap({ord(letter): 'square'})
    builder.setupGlyf({'.notdef': TTGlyphPen(None).glyph(), 'square': pen.glyph()})
    builder.setupHorizontalMetrics({'.notdef': (1000, 0), 'square': (1000, 0)})
    builder.setupHorizontalHeader(ascent=1000, descent=0)
    builder.setupNameTable(dict(familyName='Square', styleName='Regular'))
    builder.setupPost()
    builder.save(path)


@pytest.fixture(autouse=True)
def system_fonts(tmp_path, monkeypatch):
    write_font(tmp_path / 'square.ttf', '犬')
    write_font(tmp_path / 'LastResort.ttf', '猫')
    (tmp_path / 'broken.ttf').write_text('no font')
    monkeypatch.setattr(matplotlib.font_manager, 'findSystemFonts', lambda: list(map(str, tmp_path.glob('*.ttf'))))
    yield
    for cached in (lettering.runs_of, detections._text_on, detections._caption):
        cached.cache_clear()


def picture_of(name):
    found = [dict(name=name, label=3, score=0.5, box=[10, 40, 90, 90])]
    return detections.draw_detections(np.full((100, 160, 3), 255, np.uint8), found)


@pytest.mark.parametrize(('name', 'squares'), [('犬', 1), ('犬 кот 犬', 2), ('кот', 0)])
def test_letters_come_from_the_systems_font_that_has_them(name, squares, capsys):
    is_black = (picture_of(name) == 0).all(axis=2)
    assert np.lib.stride_tricks.sliding_window_view(is_black, (12, 12)).all(axis=(2, 3)).sum() == squares
    assert not capsys.readouterr().err


def test_a_name_that_no_font_has_is_drawn_as_its_number_with_one_warning(capsys):
    assert np.array_equal(picture_of('猫'), picture_of('#3')) and np.array_equal(picture_of('猫'), picture_of('#3'))
    (line,) = capsys.readouterr().err.splitlines()
    assert "'猫'" in line and '#3' in line


def test_a_script_is_never_drawn_backwards(monkeypatch):
    monkeypatch.setattr(lettering.features, 'check', lambda feature: False)
    assert np.array_equal(picture_of('כלב'), picture_of('#3'))


def test_a_box_is_drawn_on_its_own_outermost_pixels():
    marked = (picture_of('dog') != 255).any(axis=2)
    expected = np.zeros_like(marked)
    expected[40:90, 10:90], expected[41:89, 11:89] = True, False
    assert np.array_equal(marked[40:], expected[40:]) and marked[39, 10:60].all()


@pytest.mark.parametrize('label', range(20))
def test_a_caption_stands_out_from_every_classes_colour(label):
    found = [dict(name='犬', label=label, score=0.5, box=[10, 40, 90, 90])]
    picture = detections.draw_detections(np.zeros((100, 160, 3), np.uint8), found)
    ink_and_ground = np.array([picture[32, 16], picture[39, 10]])[:, ::-1] / 255
    linear = np.where(ink_and_ground <= 0.04045, ink_and_ground / 12.92, ((ink_and_ground + 0.055) / 1.055) ** 2.4)
    darker, lighter = sorted(linear @ (0.2126, 0.7152, 0.0722) + 0.05)
    assert lighter / darker >= 4.5  # WCAG's least contrast for text.
