import logging
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mmdet.evaluation import DumpDetResults
from mmengine import dist
from mmengine.config import Config

from .. import run_folder
from ..annotations import Folder, open_folder, reusing_folders
from ..engine.config_tree import datasets, folder_datasets
from ..engine.data_settings import use_folder
from ..engine.hooks.progress import ProgressHook
from ..engine.precision import use_amp
from ..engine.runner import RegionletsRunner, from_main, join
from ..errors import UserError
from ..evaluation.summary import headline
from ..paths import StrPath
from .loading import open_weights


def test(weights: StrPath, data: StrPath | None = None, **options: Any) -> dict[str, Any]:
    """The metrics of ``weights``: a file, a run folder or a zoo name. The options are those of `measure`."""
    return measure(weights, data, **options)[0]


test.__test__ = False  # type: ignore[attr-defined]  # Or pytest collects it wherever it is imported.


@reusing_folders()
def measure(
    weights: StrPath,
    data: StrPath | None = None,
    *,
    config: StrPath | None = None,
    split: str | None = None,
    zoo: StrPath | None = None,
    exif: str | None = None,
    work_dir: StrPath | None = None,
    out: StrPath | None = None,
    show: bool = False,
    show_dir: StrPath | None = None,
    wait_time: float = 2,
    tta: bool = False,
    amp: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = 'none',
    verbose: bool = False,
) -> tuple[dict[str, Any], str]:
    """The metrics, and a few words on what they were measured on."""
    if out is not None and not str(out).endswith(('.pkl', '.pickle')):
        raise UserError(f'--out takes a .pkl file, not {out}')
    trained = open_weights(weights, config, zoo, cfg_options)
    cfg = trained.cfg
    cfg.exif = exif = exif or next((node.get('exif') for node in folder_datasets(cfg)), None)
    if data is not None:
        folder = open_folder(data, exif)
        split = split or _test_split(cfg, folder)
        use_folder(cfg, folder, exif)
    if split:
        if not folder_datasets(cfg):
            raise UserError('--split needs --data')
        folder_datasets(cfg)[0].split = split
    cfg.load_from, cfg.resume = str(trained.path), False
    cfg.launcher, cfg.console_level = launcher, logging.NOTSET if verbose else logging.WARNING
    join(cfg)
    work_dir = work_dir or from_main(
        run_folder.new_folder(Path('work_dirs', 'test')) if dist.is_main_process() else None
    )
    cfg.work_dir = str(work_dir)
    if show or show_dir:
        cfg.setdefault('visualizer', dict(type='DetLocalVisualizer'))
        hook = dict(type='DetVisualizationHook', draw=True, show=show, wait_time=wait_time)
        cfg.merge_from_dict({'default_hooks.visualization': dict(hook, test_out_dir=show_dir and str(show_dir))})
    if use_amp(amp):
        cfg.test_cfg.fp16 = True  # bf16 on a CPU.
    if tta:
        _add_flips(cfg)

    runner, progress = RegionletsRunner.from_cfg(cfg), ProgressHook()
    runner.register_hook(progress)
    if out is not None:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=str(out)))
    with closing(progress):
        metrics = runner.test()
    dataset = runner.test_dataloader.dataset
    part = getattr(dataset, 'split', None) or Path(getattr(dataset, 'ann_file', '')).stem
    protocol = f'{Path(getattr(dataset, "data_root", None) or "").name} {part}, {len(dataset)} images'.strip()
    if dist.is_main_process():
        for key, value in metrics.items():
            if key.startswith('AP50/'):
                print(f'{100 * value:6.1f}  {key}')
        print(f'{protocol}: {headline(metrics)}')
    return metrics, protocol


def _test_split(cfg: Config, folder: Folder) -> str:
    """A folder without splits is tested whole, unless the weights were trained on part of it."""
    own = cfg.get('data_fingerprint') == folder.fingerprint or cfg.get('data_root') == folder.root
    return 'all' if folder.held_out and not own else folder.roles['test']


def _add_flips(cfg: Config) -> None:
    """Test-time augmentation as the config defines it, or else with a horizontal flip."""
    dataset = datasets(cfg, 'test')[0]
    flips = [dict(type='RandomFlip', prob=prob) for prob in (1.0, 0.0)]
    default = [*dataset.pipeline[:-1], dict(type='TestTimeAug', transforms=[flips, [dict(type='PackDetInputs')]])]
    dataset.pipeline = cfg.get('tta_pipeline', default)
    merge = dict(nms=dict(type='nms', iou_threshold=0.5), max_per_img=100)
    cfg.model = dict(cfg.get('tta_model', dict(type='DetTTAModel', tta_cfg=merge)), module=cfg.model)
