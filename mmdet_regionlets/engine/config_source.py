"""What the text of a config file tells, and its merged settings do not."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..paths import StrPath


class Source(NamedTuple):
    spelt: frozenset[str] = frozenset()
    """The dotted names of the settings whose values the file writes out, rather than takes from its bases."""
    variables: frozenset[str] = frozenset()
    """The top-level names that it assigns."""
    used: frozenset[str] = frozenset()
    """The names that it reads, of its own or of its bases."""


def read_source(path: StrPath) -> Source:
    """Nothing is known of a config in JSON or YAML."""
    if Path(path).suffix != '.py':
        return Source()
    tree = ast.parse(Path(path).read_bytes())
    values: dict[str, ast.expr] = {}
    spelt: set[str] = set()
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=targets, value=value):
                pass
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                targets = [target]
            case _:
                continue
        for name in filter(None, map(_dotted, targets)):
            spelt.update(_spelt(value, name.removeprefix('_base_.'), values))
            if '.' not in name:
                values[name] = value
    nodes = list(ast.walk(tree))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    paths = filter(None, map(_dotted, nodes))
    used |= {path.split('.')[1] for path in paths if path.startswith('_base_.')}
    return Source(frozenset(spelt), frozenset(values), frozenset(used))


def _dotted(node: ast.AST) -> str | None:
    """``a.b['c'][0]`` as ``a.b.c.0``."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=holder, attr=part) | ast.Subscript(value=holder, slice=ast.Constant(value=part)):
            return (start := _dotted(holder)) and f'{start}.{part!s}'
    return None


def _spelt(node: ast.expr, key: str, variables: dict[str, ast.expr]) -> Iterator[str]:
    """The names at and under ``key`` to which the expression ``node`` gives a value."""
    children: list[tuple[object, ast.expr]] = []
    match node:
        case ast.Name(id=name):
            if name in variables:
                yield from _spelt(variables[name], key, {k: v for k, v in variables.items() if k != name})
            return
        case ast.Call(func=ast.Name(id='dict'), keywords=keywords):
            children = [(keyword.arg, keyword.value) for keyword in keywords if keyword.arg]
        case ast.Dict(keys=names, values=items):
            pairs = zip(names, items, strict=True)
            children = [(name.value, item) for name, item in pairs if isinstance(name, ast.Constant)]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            children = list(enumerate(items))
    if not any(isinstance(part, ast.Name) and part.id == '_base_' for part in ast.walk(node)):
        yield key
    for child, value in children:
        yield from _spelt(value, f'{key}.{child}', variables)
