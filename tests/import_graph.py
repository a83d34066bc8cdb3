"""What each Python file of the checkout imports, read from its source."""

import ast
import importlib.util
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PACKAGE = 'mmdet_regionlets'


def modules(folder, root=CHECKOUT):
    """The file of each module in a top-level folder, by its dotted name."""
    paths = sorted((root / folder).rglob('*.py'))
    return {'.'.join(path.relative_to(root).with_suffix('').parts).removesuffix('.__init__'): path for path in paths}


def imports(folder, root=CHECKOUT):
    """For each module of the folder, the modules that it names in any ``import``, also within a function."""
    files = modules(folder, root)
    return {name: set(_imported(name, path, files)) - {name} for name, path in files.items()}


def _imported(name, path, files):
    package = name if path.name == '__init__.py' else name.rpartition('.')[0]
    for node in ast.walk(ast.parse(path.read_text(encoding='utf-8'))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name('.' * node.level + (node.module or ''), package)
            yield from (own if (own := f'{source}.{alias.name}') in files else source for alias in node.names)
