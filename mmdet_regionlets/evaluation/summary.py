"""The metrics of any evaluator as text: a result line, a table of the classes, and the lines of a history."""

from collections.abc import Mapping, Sequence
from typing import Any

Lines = dict[str, list[tuple[float, float]]]

AT_THRESHOLD = ('precision', 'recall', 'F1')
_OF_A_CLASS = ('AP50', 'AP', *AT_THRESHOLD)


def means(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Each kind of mAP, from 0 to 1. ``CocoMetric`` gives -1 for a size that has no objects, and that is left out."""
    found = {
        key: value
        for key, value in metrics.items()
        if 'mAP' in key and not key.startswith(('AP', *AT_THRESHOLD)) and isinstance(value, int | float) and value >= 0
    }
    return dict(sorted(found.items(), key=lambda item: item[0] == 'mAP'))  # COCO's follows VOC's.


def history_lines(history: Sequence[Mapping[str, Any]]) -> tuple[Lines, Lines]:
    """The losses and the validation's means of a run, each as points of (step, value)."""
    losses: Lines = {}
    scores: Lines = {}
    for row in history:
        is_validation = row.get('metrics')
        for key, value in (means(row) if is_validation else row).items():
            if key != 'step':
                (scores if is_validation else losses).setdefault(key, []).append((row['step'], value))
    return losses, scores


def headline(metrics: Mapping[str, Any]) -> str:
    """The main figures on one line, in percent."""
    figures = {key: f'{key} {100 * value:.1f}' for key, value in means(metrics).items()}
    if metrics.get('AP_method') == '11 points' and (of_voc := [key for key in figures if key != 'mAP']):
        figures[of_voc[-1]] += " (VOC2007's 11 points)"
    line = ', '.join(figures.values())
    if 'min_score' in metrics:
        rates = ', '.join(f'{key} {100 * metrics[key]:.1f}' for key in AT_THRESHOLD)
        line += f'; {rates} at scores from {metrics["min_score"]:g}'
    return line or ', '.join(f'{key} {value}' for key, value in metrics.items() if value != -1) or 'no metrics'


def class_table(metrics: Mapping[str, Any], most: int | None = None) -> list[str]:
    """A line for each class, in percent. Of more than ``most`` classes, those with the lowest AP are shown."""
    names = [key.removeprefix('F1/') for key in metrics if key.startswith('F1/')]
    if not names:
        return []
    shown = names if most is None or len(names) <= most else sorted(names, key=lambda n: metrics[f'AP/{n}'])[:most]
    columns = [column for column in _OF_A_CLASS if f'{column}/{names[0]}' in metrics]
    lines = [''.join(f'{column:>10}' for column in columns) + '  class']
    for name in shown:  # The name comes last, where its width in any script moves no column.
        lines.append(''.join(f'{100 * metrics[f"{column}/{name}"]:10.1f}' for column in columns) + f'  {name}')
    return lines + [f'  and {len(names) - len(shown)} more, with a higher AP'] * (len(shown) < len(names))
