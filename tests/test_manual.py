"""The manual's links lead somewhere, and its page of commands has every verb and flag."""

import re
from collections import Counter
from urllib.parse import unquote

import pytest

from mmdet_regionlets.cli import main

from .import_graph import CHECKOUT

PATTERNS = ('README.md', 'CHANGELOG.md', 'docs/*.md', 'configs/*/README.md', 'weights/*.md')
PAGES = [page for pattern in PATTERNS for page in sorted(CHECKOUT.glob(pattern))]


def prose(page):
    return re.sub(r'^```.*?^```', '', page.read_text(encoding='utf-8'), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives the headings. It numbers those that repeat."""
    headings = re.findall(r'^#+ (.*)', prose(page), re.MULTILINE)
    counts = Counter(re.sub(r'[^\w -]', '', heading.strip().lower()).replace(' ', '-') for heading in headings)
    return {f'{name}-{index}' if index else name for name, count in counts.items() for index in range(count)}


def broken_links(page):
    for link in re.findall(r'\]\(([^)\s]+)', re.sub(r'`[^`\n]*`', '', prose(page))):
        if not re.match(r'\w+:', link):
            path, _, anchor = unquote(link).partition('#')
            target = page.parent / path if path else page
            if not target.exists() or (anchor and target.suffix == '.md' and anchor not in anchors(target)):
                yield link


def test_a_missing_file_and_a_missing_heading_are_found(tmp_path):
    (tmp_path / 'b.md').write_text("# The reports' `data`\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    good = ['b.md', 'b.md#the-reports-data', 'b.md#twice-1', '#top', 'https://example.org/a.md']
    bad = ['c.md', 'b.md#comment', 'b.md#twice-2', '#twice']
    (page := tmp_path / 'a.md').write_text('# Top\n`f[0](x)` ' + ' '.join(f'[`a`]({link})' for link in good + bad))
    assert list(broken_links(page)) == bad


def test_every_relative_link_resolves():
    assert CHECKOUT / 'docs/commands.md' in PAGES
    assert not [(str(page.relative_to(CHECKOUT)), link) for page in PAGES for link in broken_links(page)]


def test_the_page_of_commands_has_the_verbs_and_flags_of_help(capsys):
    def help_of(*verb):
        with pytest.raises(SystemExit):
            main([*verb, '--help'])
        return re.sub(r'\x1b\[[\d;]*m', '', capsys.readouterr().out)

    def flags(text):
        return set(re.findall(r'--[a-z-]+', text))

    synopsis = (CHECKOUT / 'docs/commands.md').read_text(encoding='utf-8').split('```')[1]
    listed = {usage.split()[0]: flags(usage) for usage in synopsis.split('\nregionlets ')[1:]}
    verbs = re.findall(r'^ {4}([a-z]+)\b', help_of(), re.MULTILINE)
    assert listed == {verb: flags(help_of(verb).split('\n\n')[0]) for verb in verbs}
