"""`regionlets compare`: one table of how runs differ, and of their scores over seeds."""

import os
import statistics
import sys
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..annotations import reusing_folders
from ..engine.config_tree import UNSET, is_under
from ..engine.run_record import RunRecord, read_run
from ..errors import UserError
from ..paths import StrPath

_MOST_COLUMNS = 4  # With more differing settings, each gets a line, and each group of runs a column.
_MOST_SETTINGS, _WIDEST_CELL = 25, 36


@reusing_folders()
def compare(runs: StrPath | Iterable[StrPath], *more: StrPath, quiet: bool = False) -> dict[str, Any]:
    """Compare run folders by their validation scores, and print the table unless ``quiet``.

    Runs that differ only in their seed form a group. Returns the ``groups`` and the ``warnings``; docs/judging.md
    has the format.
    """
    given = [*([runs] if isinstance(runs, str | os.PathLike) else runs), *more]
    if not given:
        raise UserError('give the run folders to compare')
    paths = [*{Path(each).resolve(): Path(each) for each in given}.values()]
    others = _beside_runs(paths)
    records = [read_run(folder) for folder in paths if folder not in others]
    groups: dict[str, list[RunRecord]] = {}
    for record in records:
        kind = sorted(record.settings.items()), record.training_data, record.protocol, [*record.scores], record.state
        groups.setdefault(repr(kind), []).append(record)
    protocols = _letters(record.protocol for record in records if record.scores)
    differences = _differences([group[0] for group in groups.values()])
    result: dict[str, Any] = dict(
        groups=[
            dict(
                runs=[str(record.folder) for record in group],
                seeds=[record.seed for record in group],
                settings=settings,
                scored_on=protocols[group[0].protocol] if group[0].scores else None,
                weights=group[0].state,
                scores={key: _spread(group, key) for key in group[0].scores},
            )
            for group, settings in zip(groups.values(), differences, strict=True)
        ],
        warnings=list(_warnings(list(groups.values()), protocols)),
    )
    if others:
        result['warnings'].append(f'left out, for lack of a checkpoint: {", ".join(map(str, others))}')
    if not quiet:
        print(_table(result['groups']), flush=True)
        for warning in result['warnings']:
            print(f'warning: {warning}', file=sys.stderr)
    return result


def _beside_runs(paths: Sequence[Path]) -> list[Path]:
    """What ``work_dirs/*`` matches besides runs, such as the folders of `test` and `predict`."""
    others = [path for path in paths if path.exists() and path.suffix != '.pth' and not any(path.glob('*.pth'))]
    return others if len(others) < len(paths) else []


def _letters(values: Iterable[Hashable]) -> dict[Any, str]:
    """A, B and so on for the different values; after Z come A2, B2."""
    names = enumerate(dict.fromkeys(values))
    return {value: chr(65 + index % 26) + (str(1 + index // 26) if index >= 26 else '') for index, value in names}


def _spread(group: Sequence[RunRecord], key: str) -> dict[str, float | None]:
    """Runs that repeat a seed count as one, or the spread would seem smaller than it is."""
    by_seed: dict[Hashable, list[float]] = {}
    for record in group:
        by_seed.setdefault(record.folder if record.seed is None else record.seed, []).append(record.scores[key])
    values = [*map(statistics.fmean, by_seed.values())]
    return dict(mean=statistics.fmean(values), deviation=statistics.stdev(values) if values[1:] else None)


def _differences(records: Sequence[RunRecord]) -> list[dict[str, Any]]:
    """For each run, the settings in which any two differ. Those that a user set come first."""
    data = _letters(record.training_data for record in records)
    settings = [
        {'training data': f'{data[each.training_data]}, {each.training_data.images or "?"} images', **each.settings}
        for each in records
    ]
    keys = [
        key
        for key in dict.fromkeys(key for each in settings for key in each)
        if any(each.get(key, UNSET) != settings[0].get(key, UNSET) for each in settings)
    ]
    # Modules of different types have different arguments, which says nothing more.
    replaced = [key.removesuffix('.type') for key in keys if key.endswith('.type')]

    def follows_from_a_type(key: str) -> bool:
        within = [name for name in replaced if is_under(key, name) and key != f'{name}.type']
        return bool(within) and len({repr(each[key]) for each in settings if key in each}) < 2

    asked = {'training data'}.union(*(record.asked for record in records))
    keys = sorted((key for key in keys if key in asked or not follows_from_a_type(key)), key=lambda k: k not in asked)
    return [{key: each.get(key, UNSET) for key in keys} for each in settings]


def _warnings(groups: Sequence[Sequence[RunRecord]], protocols: dict[Any, str]) -> Iterator[str]:
    if len(protocols) > 1:
        first = next(iter(protocols))
        causes = [f'{letter} {each.against(first)}' for each, letter in protocols.items() if each is not first]
        yield (
            f'scores with different letters under "scored on" cannot be compared: unlike A, {"; ".join(causes)}. '
            'For one measure, run `regionlets test RUN --data DIR` on each'
        )
    if len({group[0].state for group in groups if group[0].scores} & {'best', 'last'}) > 1:
        yield "some scores are the best of a run's validations, which favours them over those of last weights"
    for group in groups:
        for seed, count in Counter(record.seed for record in group).items():
            if count > 1 and seed is not None:
                yield f'{count} runs like {group[0].folder} have the seed {seed}, and count as one; set randomness.seed'
        for record in group:
            yield from (f'{record.folder} {caveat}' for caveat in record.caveats)


def _table(groups: Sequence[dict[str, Any]]) -> str:
    keys = list(groups[0]['settings'])
    columns = [['run', *(each['runs'][0] + f' +{len(each["runs"]) - 1}' * bool(each['runs'][1:]) for each in groups)]]
    for key in keys[:_MOST_SETTINGS]:
        columns.append([_short_name(key, keys), *(_value_text(each['settings'][key]) for each in groups)])
    if len({each['scored_on'] for each in groups} - {None}) > 1:
        columns.append(['scored on', *(each['scored_on'] or '-' for each in groups)])
    if len({each['weights'] for each in groups}) > 1:
        columns.append(['weights', *(each['weights'] for each in groups)])
    seeds = [len(set(each['seeds']) - {None}) + each['seeds'].count(None) for each in groups]
    columns.append(['seeds', *map(str, seeds)])
    for key in dict.fromkeys(key for each in groups for key in each['scores']):
        columns.append([key, *(_score_text(each['scores'].get(key)) for each in groups)])
    rows = columns if len(keys) > _MOST_COLUMNS else [*map(list, zip(*columns, strict=True))]
    widths = [max(map(_width, cells)) for cells in zip(*rows, strict=True)]
    lines = ['  '.join(c + ' ' * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip() for row in rows]
    if keys[_MOST_SETTINGS:]:
        lines.append(f'{len(keys) - _MOST_SETTINGS} more settings differ; --json has all.')
    spread = ', as mean ± standard deviation over seeds' if max(seeds) > 1 else ''
    return '\n'.join([*lines, f'Scores are on the validation images, in percent{spread}.'])


def _short_name(key: str, keys: Sequence[str]) -> str:
    """The last two parts of a dotted name, or as many as tell it from the others."""
    parts = key.split('.')
    endings = ('.'.join(parts[-count:]) for count in range(2, len(parts)))
    unique = (ending for ending in endings if sum(f'.{other}'.endswith(f'.{ending}') for other in keys) == 1)
    return next((ending for ending in unique if not ending[0].isdigit()), key)


def _value_text(value: Any) -> str:
    text = f'{value:g}' if isinstance(value, float) else ' '.join(str(value).split())
    return text if len(text) <= _WIDEST_CELL else f'{text[:12]}…{text[13 - _WIDEST_CELL :]}'


def _score_text(score: dict[str, Any] | None) -> str:
    if score is None:
        return '-'
    return f'{100 * score["mean"]:.1f}' + ('' if score['deviation'] is None else f' ± {100 * score["deviation"]:.1f}')


def _width(text: str) -> int:
    """In a terminal, where East Asian characters take two cells."""
    return sum(1 + (unicodedata.east_asian_width(character) in 'WF') for character in text)
