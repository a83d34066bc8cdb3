"""The page around a report's sections, and its file."""

import re
from pathlib import Path

from ...paths import replacing
from .markup import Markup, joined, name_of, tag

SECTIONS = {
    'summary': 'Summary',
    'history': 'Training',
    'curves': 'Precision and recall',
    'classes': 'Classes',
    'worst': 'Worst images',
    'labels': 'Likely labelling mistakes',
    'regions': 'Learned regions',
}

_SECTION = re.compile(r'<section id="(\w+)"><h2>.*?</h2>(.*?)</section>', re.DOTALL)
_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
)
_STYLE = Markup("""
:root { color-scheme: light dark; --ink: #1c2330; --soft: #5b6577; --line: #dde2ea; --card: #fff; --ground: #f4f6f9;
  --accent: #2f6fde; --right: #19d3a2; --false: #ff5d73; --missed: #ffc233; --ignored: #c3c9d4 }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9ef; --soft: #9aa4b5; --line: #333b49; --card: #1c222c; --ground: #12161d; --accent: #6ea0ff } }
* { box-sizing: border-box; print-color-adjust: exact }
body { margin: 0 auto; padding: 24px 20px 60px; max-width: 1180px; background: var(--ground); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px } h2 { margin: 0 0 8px; font-size: 19px } h3 { margin: 8px 0 4px; font-size: 15px }
nav { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 6px 0 18px } a { color: var(--accent) }
section { margin: 16px 0; padding: 20px; background: var(--card); border: 1px solid var(--line); border-radius: 10px }
p, figcaption { margin: 4px 0 12px; color: var(--soft) } figcaption { margin: 4px 0; font-size: 13px }
b { color: var(--ink) } figure { margin: 0; break-inside: avoid }
.grid { display: grid; gap: 20px;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, var(--least, 440px)), 1fr)) }
.wide { grid-column: 1 / -1 } .small { --least: 230px }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: 6px }
.tiles { display: flex; flex-wrap: wrap; gap: 10px; margin: 12px 0 }
.tiles div { flex: 1 0 120px; padding: 10px 14px; border-radius: 8px; background: var(--ground); color: var(--soft) }
.tiles b { display: block; font-size: 28px; line-height: 1.2 }
.scrolls { overflow: auto; max-height: 640px } table { border-collapse: collapse; width: 100% }
th, td { padding: 5px 10px; border-bottom: 1px solid var(--line); text-align: right; overflow-wrap: normal;
  font-variant-numeric: tabular-nums }
th { position: sticky; top: 0; background: var(--card); color: var(--soft); font-size: 13px }
th:first-child, td:first-child, .words th, .words td { text-align: left }
.bar { display: block; min-width: 110px; padding: 0 6px; border-radius: 3px;
  background: linear-gradient(90deg, #2f6fde55 var(--share), var(--ground) 0) }
.chart { width: 100% } .chart text { fill: var(--soft); font-size: 12px } .chart line { stroke: var(--line) }
.chart polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
.chart circle { fill: currentColor }
.key { display: flex; flex-wrap: wrap; gap: 0 14px; margin-bottom: 8px; font-size: 13px }
.key i { display: inline-block; width: 11px; height: 11px; margin-right: 5px; background: var(--hue) }
.scene { position: relative; overflow: hidden; border-radius: 4px; background: #444 } .scene svg { display: block }
.scene rect, .scene polygon { fill: none; stroke: var(--hue); stroke-width: 2; vector-effect: non-scaling-stroke }
.scene rect { pointer-events: all } .scene rect:hover { fill: #fff3 } .scene polygon { stroke-width: 1 }
.scene rect.ignored { stroke-dasharray: 4 3 }
.scene span { position: absolute; padding: 0 3px; overflow: hidden; white-space: nowrap; text-overflow: ellipsis;
  background: var(--hue); color: #10141b; font-size: 11px; line-height: 15px; pointer-events: none }
.right { --hue: var(--right) } .false { --hue: var(--false) } .missed { --hue: var(--missed) }
.ignored { --hue: var(--ignored) }
""")


def update_report(path: Path, sections: dict[str, Markup], title: str) -> None:
    """Write the given `SECTIONS`, drop those that are empty, and keep the others that the file has.

    So the findings on a run's best weights outlast later validations, and a stop and a resume.
    """
    earlier = _SECTION.findall(path.read_text(encoding='utf-8', errors='replace')) if path.exists() else []
    sections = {key: Markup(text) for key, text in earlier} | sections
    shown = {key: heading for key, heading in SECTIONS.items() if sections.get(key)}
    head = tag('head', _HEAD, tag('title', title), tag('style', _STYLE))
    links = tag('nav', *(tag('a', heading, href=f'#{key}') for key, heading in shown.items()))
    parts = joined(tag('section', tag('h2', heading), sections[key], id=key) for key, heading in shown.items())
    page = tag('html', head, tag('body', tag('h1', name_of(title)), links, parts), lang='en')
    with replacing(path) as partial:  # A file's name may hold bytes that are no text.
        partial.write_text(f'<!DOCTYPE html>{page}\n', encoding='utf-8', errors='replace')
