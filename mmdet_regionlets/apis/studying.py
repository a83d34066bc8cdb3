import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.registry import DefaultScope

from ..annotations import open_folder
from ..engine.precision import use_amp
from ..errors import UserError
from ..head_study import heads, protocol
from ..head_study.cache import Cache, claim
from ..head_study.fitting import Machine
from ..head_study.images import Images
from ..head_study.results import Row, add_result, read_results, table
from ..paths import StrPath
from ..zoo.index import find_config


def study(
    configs: StrPath | Iterable[StrPath],
    data: StrPath,
    *,
    final: bool = False,
    seeds: int = 1,
    work_dir: StrPath = 'work_dirs/study',
    results: StrPath | None = None,
    amp: bool = False,
    exif: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> list[Row]:
    """Compare the RoI heads of ``configs``; see docs/study.md. Returns a row for each head and seed."""
    paths = [*map(find_config, [configs] if isinstance(configs, str | os.PathLike) else configs)]
    if not paths or seeds < 1:
        raise UserError('a study needs at least one config and one seed')
    folder, options, root = open_folder(data, exif), dict(cfg_options or {}), Path(work_dir)
    shared = {key: value for key, value in options.items() if not key.startswith('model.roi_head')}
    baseline = protocol.settings(None, len(folder.classes), shared)
    images = Images(folder, baseline.image_size)
    if final and not images.parts['test']:
        raise UserError(f'{folder.root} has no test split; leave out --final')
    cfgs = [protocol.settings(path, len(folder.classes), options) for path in paths]
    named = {
        protocol.key_of(images.key, path.stem, cfg.to_dict(), final): (path.stem, cfg)
        for path, cfg in zip(paths, cfgs, strict=True)
    }
    file, locks = Path(results or root / 'results.jsonl'), root / 'locks'
    jobs = {(key, seed): locks / f'{key}-{seed}' for seed in range(seeds) for key in named}

    def finished() -> dict[tuple[str, int], Row]:
        return {(row['key'], row['seed']): row for row in read_results(file)}

    if not jobs.keys() <= finished().keys():
        for each in (locks, file.parent):
            each.mkdir(parents=True, exist_ok=True)
        machine = Machine(torch.device(get_device()), use_amp(amp))
        with DefaultScope.overwrite_default_scope('mmdet'):
            for _, cfg in named.values():  # A mistake shows before the cache is made.
                heads.Head(cfg, machine)
            cache = Cache(root, baseline, images, machine)
            for key, seed in claim(jobs, lambda job: job in finished()):
                name, cfg = named[key]
                row = dict(
                    key=key, head=name, options=options, split='test' if final else 'val', seed=seed, amp=machine.amp
                )
                row |= heads.run(name, cfg, baseline, cache, final, seed)
                add_result(file, row, locks / 'results')
                print(f'{name}, seed {seed}: mAP50 {row["mAP50"]:.1f}, mAP70 {row["mAP70"]:.1f}', flush=True)
    done = finished()
    rows = [done[key, seed] for key in named for seed in range(seeds)]
    print(f"{table(rows)}On {rows[0]['split']}. Time is relative to RoIAlign's head. All runs are in {file}")
    return rows
