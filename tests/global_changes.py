"""Prints what importing the whole package changes in other libraries: python -m tests.global_changes

The libraries that it imports are loaded first, so that what they do themselves is left out.
"""

import contextlib
import importlib
import os
import sys
import warnings

import torch
from mmengine.registry import Registry

from .import_graph import PACKAGE, imports

PLAIN = bool, int, float, str, type(None)


def load(names):
    for name in sorted(names):
        with contextlib.suppress(ImportError):  # Triton and the optional libraries may be absent.
            importlib.import_module(name)


def contents(name, value):
    """Itself and, for a class or a table, what it holds, each under a name."""
    yield name, value
    if type(value) is Registry and 'MMENGINE_' not in name:  # Those are MMDetection's names for mmengine's.
        yield from ((f'{value.scope}::{name}.{key}', item) for key, item in value.module_dict.items())
    elif 'hooks' in name and isinstance(value, dict):
        yield f'{name}.length', len(value)


def state(libraries):
    found = {'warnings.filters': repr(warnings.filters), 'sys.path': repr(sys.path), 'environ': repr(os.environ)}
    found['sys.meta_path'] = repr(sys.meta_path)
    found['torch settings'] = repr([torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()])
    found['torch random state'] = repr(torch.get_rng_state().tolist())
    for module_name, module in libraries.items():
        for name, value in [*getattr(module, '__dict__', {}).items()]:
            if not name.startswith('__') and not issubclass(type(value), type(sys)):
                found.update(contents(f'{module_name}.{name}', value))
            if issubclass(type(value), type) and value.__module__ == module_name:
                found.update({f'{module_name}.{name}.{key}': item for key, item in vars(value).items()})
    return found


def is_change(name, before, after):
    if name not in before:  # A new name in a registry changes nothing for those who do not ask for it.
        return '::' not in name and not name.endswith(('__annotations__', '__slotnames__'))
    old, new = before[name], after.get(name)
    return old is not new and not (type(old) in PLAIN and type(new) in PLAIN and old == new)


if __name__ == '__main__':
    graph = imports(PACKAGE)
    load(name for names in graph.values() for name in names if not name.startswith(PACKAGE))
    libraries = {
        name: module
        for name, module in sys.modules.items()
        if not name.startswith(('__main__', '__mp_main__', '_cython'))
    }
    assert PACKAGE not in libraries
    before = state(libraries)
    load(graph)
    assert f'{PACKAGE}.engine' in sys.modules
    after = state(libraries)
    print(*sorted(name for name in before.keys() | after.keys() if is_change(name, before, after)), sep='\n')
