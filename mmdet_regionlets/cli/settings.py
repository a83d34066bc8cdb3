"""The values of ``--cfg-options``."""

import re
from typing import Any

from ..errors import UserError

_PATH_SETTINGS = ('load_from', 'data_root', 'work_dir', 'ann_file', 'checkpoint')  # Their commas make no list.
_INNER_SPACES = re.compile(r'(?<=[^ ,[(]) +(?=[^ ,\])])')


def settings_of(pairs: list[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        key, equals, text = pair.partition('=')
        if key.rpartition('.')[2] in _PATH_SETTINGS and text not in ('', 'None'):
            settings[key] = text
        elif equals and text.count('[') == text.count(']') and text.count('(') == text.count(')'):
            settings[key] = _setting_value(text)
        else:
            raise UserError(f'--cfg-options takes KEY=VALUE with no spaces and with closed brackets, not {pair!r}')
    return settings


def _setting_value(text: str) -> Any:
    """As MMDetection reads it, but ``traffic light`` keeps its space."""
    from mmengine.config import DictAction

    from ..engine.config_tree import map_strings

    value = DictAction._parse_iterable(_INNER_SPACES.sub(lambda spaces: '\0' * len(spaces[0]), text))
    return map_strings(value, lambda word: word.replace('\0', ' '))
