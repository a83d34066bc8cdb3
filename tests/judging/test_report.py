"""The worst images, the likely labelling mistakes, and the page that shows them."""

import os
import warnings
from pathlib import Path

import lxml.html
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmdet_regionlets.evaluation import mistakes
from mmdet_regionlets.evaluation.average_precision import confusion_matrix
from mmdet_regionlets.visualization import plots
from mmdet_regionlets.visualization.report import figures
from mmdet_regionlets.visualization.report.findings import findings
from mmdet_regionlets.visualization.report.markup import tag
from mmdet_regionlets.visualization.report.page import update_report

from .browser import ask
from .results import SPOTS, evaluate, image_of

NAMES = ['<b>a</b> & "b" </section>', '猫', 'قطة', 'बिल्ली']


def well_known(label=0, count=12):
    return image_of([(spot, label) for spot in SPOTS[:count]], [(spot, label, 0.9) for spot in SPOTS[:count]])


def write_report(images, classes, paths):
    metrics, evaluation = evaluate(images, classes, choose=True, paths=paths)
    update_report(page := Path('report.html'), findings(metrics, evaluation, [classes[0]]), classes[0])
    return page


def suspects_in(images):
    evaluation = evaluate(images, ['cat', 'dog', 'rare'])[1]
    outcomes = [mistakes.outcome_of(image, 0.3) for image in images]
    return [(each.kind, each.image_index) for each in mistakes.suspects(images, outcomes, evaluation.curves, 0.3)]


def test_each_planted_mistake_is_found_and_the_detectors_own_errors_are_not_blamed_on_labels():
    box, large = SPOTS[0], np.array([0, 0, 60, 60])
    planted = [
        image_of([], [(box, 0, 0.99)]),
        image_of([(box, 1)], [(box, 0, 0.98)]),
        image_of([(box + 12, 0)], [(box, 0, 0.97)]),
        image_of([(box, 0)], []),
    ]
    innocent = [
        image_of([], [(box, 0, 0.35)]),  # Unsure.
        image_of([(box, 0)], [(box, 0, 0.95), (box + 1, 0, 0.94)]),  # A duplicate.
        image_of([(large * 4, 0)], [(large * 4, 0, 0.9), (box, 0, 0.9)]),  # A part of an object.
        image_of([(box, 0)], [(box, 0, 0.1)]),  # Seen, below the threshold.
        image_of([(SPOTS[1], 2)], [(box, 2, 0.99)]),  # A class that the detector does not know.
        image_of([(box, 0)], [(box, 0, 0.99)])._replace(ignored=np.array([True])),
    ]
    kinds = mistakes.MISSING_LABEL, mistakes.OTHER_CLASS, mistakes.MISPLACED, mistakes.NOTHING_THERE
    assert suspects_in([*planted, *innocent, well_known(0, 40), well_known(1)]) == [*zip(kinds, range(4), strict=True)]


def test_the_worst_images_have_the_most_errors():
    images = [well_known(), image_of([(SPOTS[0], 0)], []), image_of([(SPOTS[0], 0)], [(SPOTS[0], 1, 0.8)])]
    assert mistakes.worst_images([mistakes.outcome_of(image, 0.3) for image in images], 5) == [2, 1]


@given(st.text(st.sampled_from('<>&"\'/=;#-! abp猫'), min_size=1, max_size=30))
def test_any_name_stays_text(name):
    def page_with(name):
        metrics, evaluation = evaluate([well_known()], [name])
        return lxml.html.fromstring(tag('div', *findings(metrics, evaluation, [name]).values()))

    page, plain = page_with(name), page_with('cat')
    assert [node.tag for node in page.iter()] == [node.tag for node in plain.iter()]
    assert {node.text for node in page.iter('bdi')} == {name, 'precision', 'recall', 'F1'}


def test_the_page_is_bounded_for_many_classes_and_dense_large_images():
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 256, (1500, 2000, 3), np.uint8)).save('noise.jpg')

    def image():
        corners, labels = rng.uniform(0, 1400, (2, 400, 2)), rng.integers(1500, size=400)
        truth, found = np.concatenate([corners, corners + 20], 2)
        found[::2] = truth[::2]
        return image_of([*zip(truth, labels, strict=True)], [*zip(found, labels, rng.random(400), strict=True)])

    classes = [f'{index} {"long " * 200}' for index in range(1500)]
    page = write_report([image() for _ in range(30)], classes, ['noise.jpg'] * 30)
    assert page.stat().st_size < 3 << 20 and 'These are 200 of 1,500' in page.read_text(encoding='utf-8')
    assert page.read_text(encoding='utf-8').count('A part is shown') == 8


@pytest.mark.parametrize('size', [(4000, 3), (1, 900), None])
def test_thin_images_and_lost_ones_with_odd_names_get_a_report(size):
    path = os.fsdecode(b'caf\xe9.png')
    if size:
        Image.new('RGB', size).save(path)
    page = write_report([image_of([(SPOTS[0], 0)], []), well_known()], ['cat'], [path] * 2).read_text(encoding='utf-8')
    assert 'caf?.png' in page and ('cannot be read' in page) == (size is None)


def test_an_update_keeps_the_sections_that_it_does_not_name():
    page = write_report([well_known()], NAMES, ['gone.png'])
    before = page.read_text(encoding='utf-8')
    history = figures.history([dict(step=1, loss=0.0), dict(step=2, loss=float('nan'))], None)
    update_report(page, {'history': history}, NAMES[0])
    assert 'Training loss' in page.read_text(encoding='utf-8')
    update_report(page, {'history': ''}, NAMES[0])
    assert page.read_text(encoding='utf-8') == before


def test_the_plots_draw_no_letter_that_their_font_lacks(monkeypatch):
    drawn, stock = [], plots.Text.draw
    monkeypatch.setattr(plots.Text, 'draw', lambda text, *args: drawn.append(text.get_text()) or stock(text, *args))
    names, images = [*NAMES, 'кошка $x$', '\U0010fffd'], [*map(well_known, range(6))]  # No font has the last.
    curves = evaluate(images, names)[1].curves
    with warnings.catch_warnings():
        warnings.filterwarnings('error', 'Glyph')
        for plot, more in (
            (plots.plot_precision_recall, [curves]),
            (plots.plot_ap_by_class, [curves, False]),
            (plots.plot_confusion, [confusion_matrix(images, 6, 0.3), 0.3]),
        ):
            drawn.clear()
            plot(Path(f'{plot.__name__}.png'), names, *more)
            assert {'кошка $x$', '#5'} <= set(drawn) and ('猫' in drawn) == bool(plots.runs_of('猫'))


LOOK = """
const all = selector => [...page.querySelectorAll(selector)];
const scene = page.querySelector('#worst .scene'), picture = scene.querySelector('image');
const image = new Image(); image.src = picture.getAttribute('href');
await new Promise(done => image.onload = done);
const canvas = document.createElement('canvas').getContext('2d');
const whole = picture.getBoundingClientRect(), box = scene.querySelector('rect').getBoundingClientRect();
const scale = image.width / whole.width;
canvas.drawImage(image, (box.x - whole.x) * scale, (box.y - whole.y) * scale, box.width * scale, box.height * scale,
                 0, 0, 10, 10);
const inside = (a, b) => a.width > 8 && a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1
                         && a.bottom <= b.bottom + 1;
return {
  title: page.querySelector('h1').innerText,
  classes: all('#classes table:not(.words) td:first-child').map(cell => cell.innerText),
  labels: all('.scene span bdi').map(label => label.innerText),
  visible: all('.scene span').every(s => inside(s.getBoundingClientRect(), s.parentNode.getBoundingClientRect())),
  captions: all('#worst figcaption b').map(caption => caption.innerText),
  underBox: [[1, 1], [8, 8]].map(([x, y]) => [...canvas.getImageData(x, y, 1, 1).data]),
  repeated: all('use').map(use => use.getBoundingClientRect().width > 50),
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  fetched: page.defaultView.performance.getEntriesByType('resource').length,
};
"""


@pytest.mark.parametrize('width', [1200, 380])
def test_in_a_browser_names_are_text_and_boxes_lie_on_their_objects(width):
    box = np.array([500, 20, 640, 100])
    (upright := Image.new('RGB', (640, 480), 'blue')).paste('red', tuple(box))
    (exif := Image.Exif())[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(path := '<i>写真 & "x".jpg', exif=exif)
    images = [image_of([(box, label)], [(SPOTS[-1], label, 0.95)]) for label in range(4)]
    seen = ask(write_report([*images, *map(well_known, range(4))], NAMES, [path] * 8), LOOK, width)
    assert seen['title'] == NAMES[0] and set(seen['classes']) == set(seen['labels']) == set(NAMES)
    assert seen['captions'] == [path] * 4 and seen['visible'] and seen['repeated'] == [True] * 4
    assert all(red > 200 and blue < 60 for red, _, blue, _ in seen['underBox'])
    assert (seen['overflow'], seen['fetched']) == (0, 0)
