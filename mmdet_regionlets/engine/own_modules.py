"""The user's own modules, which a config names in ``custom_imports``. See docs/extending.md."""

import filecmp
import importlib
import importlib.util
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..errors import UserError
from ..paths import ROOT

_PACKAGE = 'mmdet_regionlets'
_NAME = re.compile(r'[\w-]+(\.[\w-]+)*')
_config_folders: set[str] = set()
"""The folders that were added to ``sys.path``."""


def _names(settings: Any) -> list[str]:
    given = settings.get('custom_imports') or {}
    names = given.get('imports') or [] if isinstance(given, Mapping) else None
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or not all(_NAME.fullmatch(str(name)) for name in names):
        raise UserError(f"custom_imports has the form dict(imports=['my_module']), not {given!r}")
    return [*map(str, names)]


def own_imports(settings: Any) -> list[str]:
    """The modules that a config imports, other than those of this package and of MMDetection."""
    return [name for name in _names(settings) if name.partition('.')[0] not in (_PACKAGE, 'mmdet')]


def import_own_modules(cfg: Config) -> None:
    """Import what the config and its bases name, and list all of it in ``cfg``.

    In mmengine a child's list replaces its bases', and a module is found only by way of ``PYTHONPATH``.
    """
    folders: dict[str, list[Path]] = {}
    for path, names in (*_inherited(cfg.filename), (cfg.filename, _names(cfg))):
        for name in names:
            # A zoo keeps a model's modules in a folder that is named like its config.
            folders.setdefault(name, []).extend([Path(path).parent, Path(path).with_suffix('')] if path else [])
    options = cfg.get('custom_imports') or {}
    for name, places in folders.items():
        _import(name, places, bool(options.get('allow_failed_imports')))
    if folders:
        cfg.custom_imports = {**options, 'imports': list(folders)}


def _inherited(path: str | None) -> Iterator[tuple[str | None, list[str]]]:
    """Each base of the config file ``path``, after its own bases, with the modules that it names."""
    for name in Config._get_base_files(path) if path else ():
        base, package = Config._get_cfg_path(name, path)
        if Path(base).resolve().is_relative_to(ROOT / 'configs'):
            yield None, [_PACKAGE]
        elif not package:
            yield from _inherited(base)
            yield base, _names(Config.fromfile(base, import_custom_modules=False))


def _import(name: str, folders: list[Path], may_fail: bool) -> None:
    top = name.partition('.')[0]
    files = (folder.resolve() / file for folder in folders for file in (f'{top}.py', f'{top}/__init__.py', top))
    if top != _PACKAGE and (beside := next(filter(Path.exists, files), None)):
        _make_importable(top, beside)
    try:
        importlib.import_module(name)
    except Exception as error:  # The module is the user's program, and may raise anything.
        if isinstance(error, ModuleNotFoundError) and f'{name}.'.startswith(f'{error.name}.'):
            message = f'custom_imports names {name}, which is neither beside the config, installed nor on PYTHONPATH'
        else:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f' ({frame.filename}, line {frame.lineno})' for frame in frames if frame.name == '<module>']
            message = f'cannot import {name}: {type(error).__name__}: {error}{"".join(lines[:1])}'
        if not (may_fail and isinstance(error, ImportError)):
            raise UserError(message) from error
        warnings.warn(message, stacklevel=2)


def _make_importable(name: str, file: Path) -> None:
    """The folder goes to the end of ``sys.path``, where it hides nothing, and where loaders' processes find it."""
    folder = str(file.parents[1] if file.name == '__init__.py' else file.parent)
    if name not in sys.modules and folder not in sys.path:
        sys.path.append(folder)
        _config_folders.add(folder)
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(name)
    found = Path(spec.origin) if spec and spec.origin else file
    is_another_configs = str(found.parent) in _config_folders and found.is_file() and file.is_file()
    if is_another_configs and not filecmp.cmp(found, file, shallow=False):
        raise UserError(f'{file} differs from {found}, which this process already uses; start another process')


def module_files(settings: Any, run: Path | None = None) -> list[Path]:
    """The single files among a config's own modules: the copies in ``run``, or else those that are imported."""
    found = []
    for name in own_imports(settings):
        imported = Path(getattr(sys.modules.get(name), '__file__', None) or '')
        if run and (run / f'{name}.py').is_file():
            found.append(run / f'{name}.py')
        elif imported.name == f'{name}.py' and not {'site-packages', 'dist-packages'} & {*imported.parts}:
            found.append(imported)
    return [file for file in found if file.is_file()]
