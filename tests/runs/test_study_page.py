"""The scripts behind docs/study.md."""

import importlib

import pytest
from scipy import stats

from ..support import CHECKOUT


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT / 'experiments')
    return importlib.import_module


def runs_of(**heads):
    return {
        ('val', name): [dict(key=name, mAP50=each, mAP70=each) for each in scores] for name, scores in heads.items()
    }


def test_the_manuals_tables_and_the_zoo_follow_the_results_file(script):
    stale = [str(path) for path, text in script('write_study').regenerated() if path.read_text('utf-8') != text]
    assert not stale, 'run experiments/write_study.py'


def test_the_page_hides_no_run(script):
    page = script('write_study')
    shown = {(row['key'], row['seed']) for name in page.TABLES for seeds in page.runs(name).values() for row in seeds}
    assert shown == {(row['key'], row['seed']) for row in page.ROWS}


def test_a_difference_over_its_error_is_students_t(script):
    claims, first, second = script('study_claims'), [41.0, 43.5, 42.1], [40.2, 39.1]
    gap, error = claims.difference(claims.Claim('', '', 'val', ['a'], ['b']), runs_of(a=first, b=second), 'mAP50')
    assert gap / error == pytest.approx(stats.ttest_ind(first, second).statistic)


@pytest.mark.parametrize(
    ('other', 'level', 'expected'),
    [
        ([7], False, ['+3.0 ± 1.2', 'held']),
        ([9], False, ['+1.0 ± 1.2', 'not shown']),
        ([13], False, ['-3.0 ± 1.2', '**failed**']),
        ([9], True, ['+1.0 ± 1.2', 'held']),
        ([7], True, ['+3.0 ± 1.2', '**failed**']),
        ([], False, ['', 'not run']),
    ],
)
def test_verdicts(script, other, level, expected):
    """The deviation is 1, so three seeds against one have an error of sqrt(4 / 3)."""
    claims = script('study_claims')
    cells = claims.cells(claims.Claim('', '', 'val', ['a'], ['b'], level), runs_of(a=[9, 10, 11], b=other))
    assert [cells[2], cells[-1]] == expected
