"""The results file, one JSON object a run, and its summary. The format is in docs/study.md."""

import json
import statistics
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import UserError
from ..paths import replacing
from ..zoo.tables import markdown

FORMAT = 1
METRICS = ('mAP50', 'mAP70')
Row = dict[str, Any]


def read_results(path: Path) -> list[Row]:
    lines = path.read_text(encoding='utf-8-sig').splitlines() if path.exists() else []
    try:
        rows = [json.loads(line) for line in lines if line.strip()]
        later = any(row['format'] > FORMAT for row in rows)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} does not hold a study's results; give another --results file") from error
    if later:
        raise UserError(f'{path} comes from a later release of mmdet-regionlets; upgrade')
    return rows


def add_result(path: Path, row: Row, lock: Path) -> None:
    with FileLock(lock), replacing(path) as partial:
        rows = [*read_results(path), dict(format=FORMAT, **row)]
        partial.write_text(''.join(json.dumps(each) + '\n' for each in rows), encoding='utf-8')


def by_head(rows: list[Row]) -> list[list[Row]]:
    """The seeds of each experiment."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row['key'], []).append(row)
    return list(groups.values())


def mean(rows: list[Row], key: str) -> float:
    return statistics.fmean(row[key] for row in rows)


def deviation(rows: list[Row], key: str) -> float:
    """The standard deviation over seeds, or zero for one."""
    return statistics.stdev(row[key] for row in rows) if rows[1:] else 0.0


def label(row: Row) -> str:
    return ' '.join([row['head'], *(f'{key.rpartition(".")[2]}={value}' for key, value in row['options'].items())])


def table(rows: list[Row]) -> str:
    def cells(seeds: list[Row]) -> list[str]:
        scores = [
            f'{mean(seeds, key):.1f}' + (f' ± {deviation(seeds, key):.1f}' if seeds[1:] else '') for key in METRICS
        ]
        cost = f'{seeds[0]["parameters"] / 1e6:.1f}', f'{mean(seeds, "time"):.2f}'
        return [label(seeds[0]), *scores, str(len(seeds)), *cost]

    return markdown(['head', *METRICS, 'seeds', 'parameters, M', 'time'], [*map(cells, by_head(rows))])
