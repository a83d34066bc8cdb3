"""An entry's figures as ``Results``, the form that ``mim search`` reads.

It makes a column of each data set and metric. So each data set's name says whether the figure is published or measured.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

_TEST_SETS = {'voc07': 'VOC2007', 'voc0712': 'VOC2007', 'voc07pp12': 'VOC2012', 'coco': 'COCO'}
"""By the last word of a table config's name, the data on whose test split its rows were scored."""


class _Indented(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def index_text(content: dict[str, Any]) -> str:
    return yaml.dump(content, Dumper=_Indented, sort_keys=False, allow_unicode=True, width=120)


def with_results(model: dict[str, Any]) -> dict[str, Any]:
    """``model`` with the ``Results`` that its ``Table Rows`` and ``Measured`` amount to."""
    figures: dict[str, dict[str, Any]] = {}
    for row in model.get('Table Rows', ()):
        name = f'published {_TEST_SETS[model["Name"].rpartition("_")[2]]}'
        if any(figures.get(name, {}).get(key, value) != value for key, value in row['Published'].items()):
            name += f' ({row["Id"]})'  # Two tables give different figures for one experiment.
        figures[name] = {**figures.get(name, {}), **row['Published']}
    figures |= {f'measured {item["Protocol"]}': item['Metrics'] for item in model.get('Measured', ())}
    results = [dict(Task='Object Detection', Dataset=name, Metrics=metrics) for name, metrics in figures.items()]
    first = {key: value for key, value in model.items() if key not in ('Results', 'Measured')}
    return first | {key: value for key, value in dict(Results=results, Measured=model.get('Measured')).items() if value}


def regenerated_metafiles(root: Path) -> Iterator[tuple[Path, str]]:
    """Each metafile of a checkout, with the text that it should have."""
    for path in sorted(root.glob('configs/*/metafile.yml')):
        content = yaml.safe_load(path.read_text(encoding='utf-8'))
        yield path, index_text({**content, 'Models': [*map(with_results, content['Models'])]})
