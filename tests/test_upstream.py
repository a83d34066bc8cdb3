"""Importing the package changes in other libraries only what docs/upstream.md lists."""

import re
import sys

from .support import CHECKOUT, command

PAGE = (CHECKOUT / 'docs/upstream.md').read_text(encoding='utf-8')


def test_importing_changes_what_the_manual_lists_and_nothing_else():
    section = PAGE.split('## Patched on import')[1].split('\n## ')[0]
    cells = re.findall(r'^\| `\w+\.py` \|(.*?)\|', section, re.MULTILINE)
    listed = {name for cell in cells for name in re.findall(r'`(.*?)`', cell)}
    changed = command(sys.executable, '-m', 'tests.global_changes', cwd=CHECKOUT).stdout.split()
    assert {'.'.join(name.split('.')[-2:]) for name in changed} == listed


def test_the_manual_lists_every_file_of_compat():
    files = {path.name for path in (CHECKOUT / 'mmdet_regionlets/compat').glob('[!_]*.py')}
    assert set(re.findall(r'^\| `(\w+\.py)` \|', PAGE, re.MULTILINE)) == files
