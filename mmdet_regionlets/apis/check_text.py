"""What `regionlets check` prints."""

from typing import Any

_MOST_PROBLEMS = 20  # Of one kind.


def _print_ledger(report: dict[str, Any]) -> None:
    """The totals, and the unused files that no problem names."""
    print(report['ledger']['totals'])
    named = {problem['file'] for problem in report['problems']}
    reasons: dict[str, list[str]] = {}
    for entry in report['ledger']['unused']:
        if entry['file'] not in named:
            reasons.setdefault(entry['reason'], []).append(entry['file'])
    for reason, (first, *others) in list(reasons.items())[:_MOST_PROBLEMS]:
        print(f'not used: {first}: {reason}' + (f' [and {len(others)} more]' if others else ''))
    if len(reasons) > _MOST_PROBLEMS:
        print('... and more files that are not used; --json lists all')


def print_check(report: dict[str, Any]) -> None:
    splits = report['splits'].values()
    rows = [['', *report['splits']], *([key, *(split[key] for split in splits)] for key in ('images', 'boxes'))]
    rows += [[f'  {name}', *(split['by_class'][name] for split in splits)] for name in report['classes']]
    print(f'{report["format"]} labels, {len(report["classes"])} classes')
    if files := report['governing_files']:
        print('Class names or splits come from', ', '.join(files[:6] + ['...'] * (len(files) > 6)))
    width = max(len(row[0]) for row in rows)
    for name, *counts in rows:
        print(name.ljust(width) + ''.join(f'{count:>10}' for count in counts))
    if roles := report['roles']:
        print(f'Training uses {roles["train"]}, validation {roles["val"]}, and `regionlets test` {roles["test"]}.')
    _print_ledger(report)
    kinds: dict[str, list[dict[str, str]]] = {}
    for problem in report['problems']:
        kinds.setdefault(problem['kind'], []).append(problem)
    for problems in kinds.values():
        for problem in problems[:_MOST_PROBLEMS]:
            print('{severity}: {file}: {message}'.format(**problem))
        if len(problems) > _MOST_PROBLEMS:
            print(f'... and {len(problems) - _MOST_PROBLEMS} more of this kind; --json lists all')
    if not kinds:
        print('No problems.')
