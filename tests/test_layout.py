"""Who may import whom."""

import graphlib
import re

import pytest

from .import_graph import CHECKOUT, PACKAGE, imports, modules


def circle(graph):
    """Some modules that import one another in a circle, if there are any."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def layers():
    """The row of each part of the package in the table of docs/development.md."""
    section = (CHECKOUT / 'docs/development.md').read_text(encoding='utf-8').split('## Layout')[1].split('\n## ')[0]
    cells = re.findall(r'^\| (`.*?) \|', section, re.MULTILINE)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r'`(\w+)(?:/|\.py)`', cell)}


def part_of(module):
    """``'ops'`` for ``mmdet_regionlets.ops.nms``, and None for what is not within the package."""
    return module.split('.')[1] if module.startswith(f'{PACKAGE}.') else None


def test_a_circle_is_found_through_relative_and_deferred_imports(tmp_path):
    (tmp_path / 'own/inner').mkdir(parents=True)
    (tmp_path / 'own/first.py').write_text('from .inner import thing')
    (tmp_path / 'own/inner/__init__.py').write_text('from . import second')
    (tmp_path / 'own/inner/second.py').write_text('def late():\n    from ..first import thing')
    assert set(circle(imports('own', tmp_path))) == {'own.first', 'own.inner', 'own.inner.second'}


def test_no_imports_form_a_circle():
    assert not circle(imports(PACKAGE))


def test_the_manual_lists_every_part_of_the_package():
    assert set(map(part_of, modules(PACKAGE))) - {None} <= set(layers())


def test_imports_point_down_the_manuals_list():
    rows, graph = layers(), imports(PACKAGE)
    pairs = [(module, other) for module in graph for other in graph[module] if part_of(module) and part_of(other)]
    between = [(module, other) for module, other in pairs if part_of(module) != part_of(other)]
    assert not [(module, other) for module, other in between if rows[part_of(other)] < rows[part_of(module)]]
    parts = {part: {part_of(other) for module, other in between if part_of(module) == part} for part in rows}
    assert not circle(parts), 'two parts of one row import each other'


@pytest.mark.parametrize(
    ('folder', 'forbidden'),
    [
        (PACKAGE, {'tests', 'benchmarks', 'devtools', 'experiments'}),
        ('devtools', {'tests', 'benchmarks'}),
        ('tests', {'benchmarks'}),
        ('benchmarks', {'tests'}),
        ('experiments', {'tests', 'benchmarks'}),
    ],
)
def test_what_a_folder_never_imports(folder, forbidden):
    graph = imports(folder)
    assert graph and not [(name, other) for name in graph for other in graph[name] if other.split('.')[0] in forbidden]


def test_the_foot_of_the_list_needs_no_mmdetection():
    graph = imports(PACKAGE)
    used = {other.split('.')[0] for name in graph if part_of(name) in ('ops', 'detection') for other in graph[name]}
    assert 'torch' in used and not used & {'mmdet', 'mmcv', 'mmengine'}


def test_the_docs_folder_holds_pages_and_pictures_only():
    assert {path.suffix for path in (CHECKOUT / 'docs').rglob('*.*')} <= {'.md', '.png', '.jpg', '.svg'}
