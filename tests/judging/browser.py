"""A page as Chromium shows it."""

import html
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from ..support import command

_FLAGS = (
    *('--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking'),
    *('--disable-component-update', '--disable-sync', '--allow-file-access-from-files', '--virtual-time-budget=9000'),
    *(['--no-sandbox'] if sys.platform == 'linux' and os.geteuid() == 0 else []),  # As root it starts no other way.
)


def ask(page, script, width):
    """What the body of an async JavaScript function returns, with the loaded page's document as ``page``.

    A report allows no scripts, so the script runs in a page around it.
    """
    if not (browser := next(filter(None, map(shutil.which, ('chromium', 'chromium-browser', 'google-chrome'))), None)):
        pytest.skip('Chromium is not on PATH')
    (outer := Path('outer.html').resolve()).write_text(
        f"""<meta charset="utf-8"><pre></pre><script>
        async function run(page) {{ {script} }}
        function answer(value) {{ document.querySelector('pre').textContent = JSON.stringify(value) }}
        </script><iframe src="{Path(page).resolve().as_uri()}" width="{width}" height="900"
        onload="run(this.contentDocument).then(answer, error => answer(String(error)))"></iframe>""",
        encoding='utf-8',
    )
    shown = command(browser, *_FLAGS, f'--user-data-dir={outer.parent / "profile"}', '--dump-dom', outer.as_uri())
    return json.loads(html.unescape(re.search('<pre>(.*?)</pre>', shown.stdout, re.DOTALL)[1]))
