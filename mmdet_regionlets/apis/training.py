import logging
import shlex
import shutil
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import dist
from mmengine.config import Config

from .. import run_folder
from ..annotations import open_folder, reusing_folders
from ..annotations.folder import summarize
from ..engine.checkpoints import read_checkpoint
from ..engine.data_settings import check_data, follow_data_root, use_folder
from ..engine.hooks.progress import ProgressHook
from ..engine.runner import RegionletsRunner, from_main, join
from ..engine.settings import load_config, override, resolve
from ..errors import UserError
from ..evaluation.summary import headline
from ..paths import StrPath
from ..zoo.index import find_config, is_url
from ..zoo.weights import find_weights
from .prediction import Predictor, write_predictions

_SAMPLES = 8

say = dist.master_only(print)


class Run(NamedTuple):
    work_dir: Path
    weights: Path
    """The best checkpoint, or the last where nothing is validated."""
    metrics: dict[str, Any]
    """The validation metrics of those weights."""


@reusing_folders()
def train(
    config: StrPath,
    data: StrPath | None = None,
    *,
    work_dir: StrPath | None = None,
    resume: bool | StrPath = False,
    amp: bool = False,
    auto_scale_lr: bool = False,
    exif: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = 'none',
    verbose: bool = False,
) -> Run:
    """Train ``config`` (a file or a zoo name). The arguments are those of ``regionlets train``."""
    path = find_config(config)
    cfg = load_config(path)
    if data is not None:
        use_folder(cfg, open_folder(data, exif or cfg.get('exif')), exif or cfg.get('exif'))
    override(cfg, cfg_options)
    cfg.exif = exif or cfg.get('exif')
    cfg.launcher, cfg.console_level = launcher, logging.NOTSET if verbose else logging.WARNING
    _apply_flags(cfg, resume, amp, auto_scale_lr)
    join(cfg)
    follow_data_root(cfg)
    for folder in check_data(cfg):
        cfg.data_fingerprint = folder.fingerprint
        for line in summarize(folder.problems):
            say(f'warning: {line}')
    cfg.work_dir = from_main(str(_choose_folder(cfg, work_dir, path.stem)) if dist.is_main_process() else None)
    run = Path(cfg.work_dir)
    unused = not any(run.glob('*'))
    try:
        runner = _run(cfg)
    except (UserError, OSError):
        if (
            unused
            and run.parent == Path('work_dirs')
            and not (run / run_folder.HISTORY).exists()
            and not any(run.glob('*.pth'))
        ):
            shutil.rmtree(run, ignore_errors=True)  # Only logs of a run that never began; the next try gets the name.
        raise
    dist.barrier()
    return from_main(_conclude(runner, run) if dist.is_main_process() else None)


def _run(cfg: Config) -> RegionletsRunner:
    resolve(cfg, dist.get_world_size())
    scaling, batch = cfg.get('auto_scale_lr') or {}, cfg.train_dataloader.batch_size * dist.get_world_size()
    if not scaling.get('enable') and (base := scaling.get('base_batch_size', batch)) != batch:
        say(f"warning: the config's rate is for a batch of {base}, and this one is {batch}; --auto-scale-lr adapts it")
    say(f'Training in {cfg.work_dir}{_choices(cfg, batch)}', flush=True)
    runner, progress = RegionletsRunner.from_cfg(cfg), ProgressHook()
    runner.register_hook(progress)
    try:
        with closing(progress):
            runner.train()
    except KeyboardInterrupt:
        say(f'Stopped. To go on, run the same command with: --work-dir {shlex.quote(cfg.work_dir)} --resume')
        raise
    return runner


def _apply_flags(cfg: Config, resume: bool | StrPath, amp: bool, auto_scale_lr: bool) -> None:
    if not cfg.get('train_dataloader'):
        raise UserError('this config has no train_dataloader, so it cannot be trained')
    if amp:
        cfg.optim_wrapper.update(type='AmpOptimWrapper', loss_scale='dynamic')
    if auto_scale_lr and 'recipe' not in cfg:  # A recipe's rate follows the batch in any case.
        if 'base_batch_size' not in (cfg.get('auto_scale_lr') or {}):
            raise UserError('--auto-scale-lr needs auto_scale_lr.base_batch_size in the config')
        cfg.auto_scale_lr.enable = True
    if resume or cfg.get('resume'):
        cfg.resume, cfg.resume_from = True, None if isinstance(resume, bool) else str(resume)
    if (start := cfg.get('load_from')) and not is_url(start) and '://' not in start:
        cfg.load_from = str(find_weights(start))


def _choose_folder(cfg: Config, work_dir: StrPath | None, name: str) -> Path:
    if given := work_dir or cfg.get('work_dir'):
        if not cfg.get('resume'):
            run_folder.refuse_overwrite(Path(given))
        return Path(given)
    if cfg.get('resume') and not cfg.get('resume_from'):
        return run_folder.latest_folder(Path('work_dirs', name))
    return run_folder.new_folder(Path('work_dirs', name))


def _choices(cfg: Config, batch: int) -> str:
    if 'recipe' not in cfg or 'max_iters' not in cfg.train_cfg:
        return ''
    return (
        f': {cfg.train_cfg.max_iters} steps of {batch} images, '
        f'long side {cfg.recipe.image_size}, rate {cfg.optim_wrapper.optimizer.lr:g}'
    )


def _conclude(runner: RegionletsRunner, run: Path) -> Run:
    weights = run_folder.best_checkpoint(run)
    rows = [row for row in run_folder.read_history(run) if row.pop('metrics', False)]
    meta = read_checkpoint(weights)['meta']
    metrics = meta.get('metrics') or {key: value for row in rows[-1:] for key, value in row.items() if key != 'step'}
    if rows:
        dataset = runner.val_dataloader.dataset
        images = [dataset.get_data_info(i)['img_path'] for i in range(0, len(dataset), -(-len(dataset) // _SAMPLES))]
        predictor = Predictor(weights, config=run / run_folder.CONFIG)
        write_predictions(predictor, images, run / 'samples', regions=predictor.has_regions, quiet=True)
        print(f'Last weights, on {len(dataset)} validation images: {headline(rows[-1])}')
        print(f'Best of {len(rows)} validations, step {meta["iter"]}: {headline(metrics)}')
    print(f'Weights, plots and sample detections are in {run}')
    print(f'Next: regionlets predict {shlex.quote(str(run))} IMAGE_OR_FOLDER')
    return Run(run, weights, metrics)
