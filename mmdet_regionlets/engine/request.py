"""What a user asked for: a config, and which of its settings are the user's own.

A merged config does not tell a default from a choice. The files that it was merged from do, so each is read too.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import mmdet
from mmengine.config import Config

from ..paths import ROOT
from .config_source import Source, read_source
from .config_tree import changes, is_under, leaves

_SHIPPED_CONFIGS = (ROOT / 'configs', Path(mmdet.__file__).resolve().parent)


class Layer(NamedTuple):
    """One file of a config."""

    name: str
    settings: dict[str, Any]
    """All that it amounts to, with its bases."""
    changes: dict[str, Any]
    """The single settings in which it differs from its bases, by dotted name."""
    rank: int
    """0 for a file of this package or of MMDetection. A user's file ranks one above its highest base."""
    shipped: tuple[str, ...]
    """The names of the shipped files that it builds on most directly; for a shipped file, its own."""
    repeats: Mapping[str, Any] = {}
    """The single settings that a user's file spells out with the values that its bases have."""
    source: Source = Source()
    """What its text tells, if it is a user's."""
    has_bases: bool = False


@dataclass(frozen=True)
class Request:
    cfg: Config
    """The config, with the command line applied."""
    layers: tuple[Layer, ...] = ()
    """Its files, each after its bases."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The single settings that the command line gave, by dotted name."""

    @classmethod
    def of_config(cls, cfg: Config) -> 'Request':
        """For a config that another program has loaded. What differs from its file counts as the command line's."""
        if not (cfg.filename and Path(cfg.filename).is_file()):
            return cls(cfg, (stored_layer(cfg),))
        layers = read_layers(Config.fromfile(cfg.filename, import_custom_modules=False))
        return cls(cfg, layers, changes(leaves(layers[-1].settings), leaves(cfg.to_dict())))

    @cached_property
    def _from_files(self) -> dict[str, tuple[float, Any]]:
        return {
            key: (layer.rank, value)
            for layer in self.layers
            for key, value in {**layer.repeats, **layer.changes}.items()
        }

    @cached_property
    def _sources(self) -> dict[str, tuple[float, Any]]:
        return {**self._from_files, **{key: (math.inf, value) for key, value in self.options.items()}}

    @property
    def overridden(self) -> dict[str, Any]:
        """The single settings of the user's own files that the command line gives too."""
        return {key: value for key, (rank, value) in self._from_files.items() if rank and key in self.options}

    def without_overruled(self, overridden: Mapping[str, Any] | None) -> 'Request':
        """This request without what its files already said when a run began, and the run did not follow.

        ``overridden`` is that of the run's request. Where it is not recorded, repeated values were not followed.
        """
        if overridden is None:
            changed = {key for layer in self.layers if layer.rank for key in layer.changes}
            keys = {key for layer in self.layers for key in layer.repeats} - changed
        else:
            keys = {key for key, (_, value) in self._from_files.items() if (key, value) in overridden.items()}

        def rest(settings: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in settings.items() if key not in keys}

        layers = (layer._replace(changes=rest(layer.changes), repeats=rest(layer.repeats)) for layer in self.layers)
        return replace(self, layers=tuple(layers))

    @cached_property
    def asked(self) -> dict[str, Any]:
        """The single settings that the user's own files and the command line give."""
        return {key: value for key, (rank, value) in self._sources.items() if rank}

    @property
    def shipped(self) -> tuple[str, ...]:
        return self.layers[-1].shipped if self.layers else ()

    def rank(self, name: str) -> float:
        """How late the setting ``name``, or any part of it, was given. The command line is the latest."""
        return max((rank for key, (rank, _) in self._sources.items() if is_under(key, name)), default=0)


def stored_layer(cfg: Config) -> Layer:
    """The one layer of a config that has no file."""
    return Layer('', cfg.to_dict(), leaves(cfg.to_dict()), 1, ())


def read_layers(cfg: Config) -> tuple[Layer, ...]:
    """The layers of a config that was just loaded from its file."""
    path = str(cfg.filename)
    bases = [
        read_layers(Config.fromfile(Config._get_cfg_path(base, path)[0], import_custom_modules=False))
        for base in Config._get_base_files(path)
    ]
    parents = [layers[-1] for layers in bases]
    inherited = leaves({key: value for parent in parents for key, value in parent.settings.items()})
    name, settings = Path(path).stem, cfg.to_dict()
    if any(Path(path).resolve().is_relative_to(folder) for folder in _SHIPPED_CONFIGS):
        rank, shipped, source = 0, [name], Source()
    else:
        rank = 1 + max((parent.rank for parent in parents), default=0)
        shipped = sorted(name for parent in parents for name in parent.shipped)
        source = read_source(path)
    own = leaves(settings)
    changed = changes(inherited, own)
    repeats = {key: own[key] for key in own if key in source.spelt and key not in changed}
    layer = Layer(name, settings, changed, rank, tuple(shipped), repeats, source, bool(parents))
    return (*(layer for layers in bases for layer in layers), layer)
