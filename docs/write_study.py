"""From docs/study.jsonl to the tables and the plot of docs/study.md, and to the zoo's metafiles.

python docs/write_study.py && python tools/update_tables.py
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from matplotlib.figure import Figure

from mmdet_regionlets.head_study.results import METRICS, Row, by_head, deviation, mean, read_results, table
from mmdet_regionlets.zoo.tables import markdown

DOCS = Path(__file__).resolve().parent
PROTOCOL = 'head study, frozen ResNet-18'
RATE = 'schedule.optim_wrapper.optimizer.lr'
NAMES = {
    'faster-rcnn_r101-dc5_60k_voc0712': 'RoIAlign',
    'faster-rcnn_r101-dc5_enlarged-box_60k_voc0712': 'RoIAlign, box x1.5',
    'faster-rcnn_r101-dc5_dpool_60k_voc0712': 'Deformable RoI pooling',
    'regionlets_r101-dc5_global-rsn_60k_voc0712': 'Global RSN',
    'regionlets_r101-dc5_offset-only_60k_voc0712': 'Offset-only RSN',
    'regionlets_r101-dc5_non-gating_60k_voc0712': 'Non-gating',
    'regionlets_r101-dc5_60k_voc0712': 'Deep Regionlets',
}


class Indented(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def runs(split: str) -> list[Row]:
    rows = [row for row in read_results(DOCS / 'study.jsonl') if row['split'] == split]
    order = [*NAMES, *sorted({row['head'] for row in rows})]
    return sorted(rows, key=lambda row: (order.index(row['head']), str(row['options']), row['seed']))


def titled(rows: list[Row]) -> list[Row]:
    return [{**row, 'head': NAMES.get(row['head'], row['head'])} for row in rows]


def regions_table(rows: list[Row]) -> str:
    columns = {
        'moved': 'moved',
        'outside': 'outside the box',
        'gate': 'gate, mean',
        'gate_spread': 'gate, spread in a region',
        'gate_change': "change of the gate's weights",
    }
    groups = [(seeds[0]['head'], [row['regions'] for row in seeds]) for seeds in by_head(rows) if 'regions' in seeds[0]]
    cells = [[name, *(f'{mean(own, key):.3f}' if key in own[0] else '' for key in columns)] for name, own in groups]
    return markdown(['head', *columns.values()], cells)


def measured(model: dict[str, Any]) -> dict[str, Any]:
    figures = [item for item in model.pop('Measured', []) if item['Protocol'] != PROTOCOL]
    if seeds := [row for row in runs('test') if row['head'] == model['Name'] and set(row['options']) <= {RATE}]:
        figures.append(dict(Protocol=PROTOCOL, Metrics={key: round(mean(seeds, key), 1) for key in METRICS}))
    return {**model, 'Measured': figures} if figures else model


def regenerated() -> Iterator[tuple[Path, str]]:
    """Each file with the text that it should have."""
    test = titled(runs('test'))
    blocks = {'val': table(titled(runs('val'))), 'test': table(test), 'regions': regions_table(test)}
    text = (page := DOCS / 'study.md').read_text(encoding='utf-8')
    pattern = r'(<!-- study:(\w+) -->\n).*?(?=<!-- /study -->)'
    yield page, re.sub(pattern, lambda found: found[1] + blocks[found[2]], text, flags=re.DOTALL)
    for path in sorted(DOCS.parent.glob('configs/*/metafile.yml')):
        content = yaml.safe_load(path.read_text(encoding='utf-8'))
        content['Models'] = [*map(measured, content['Models'])]
        yield path, yaml.dump(content, Dumper=Indented, sort_keys=False, allow_unicode=True, width=120)


def plot(path: Path) -> None:
    figure = Figure((9, 3.6), dpi=100, layout='constrained')
    for axes, key in zip(figure.subplots(1, 2), METRICS, strict=True):
        for seeds, marker in zip(by_head(titled(runs('test'))), 'osD^v<>' * 9, strict=False):
            axes.errorbar(
                mean(seeds, 'time'), mean(seeds, key), deviation(seeds, key), fmt=marker, label=seeds[0]['head']
            )
        axes.set(xlabel="prediction time, RoIAlign's head = 1", ylabel=key, xlim=(0, None))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc='outside right upper')
    figure.savefig(path)


if __name__ == '__main__':
    for file, fresh in regenerated():
        file.write_text(fresh, encoding='utf-8')
    plot(DOCS / 'study.png')
