"""`regionlets test`: the metrics of trained weights, and what they were measured on."""

import copy
import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mmdet.evaluation import DumpDetResults
from mmengine import dist
from mmengine.config import Config

from .. import run_folder
from ..annotations import open_folder, reusing_folders
from ..engine.config_tree import datasets, folder_datasets
from ..engine.data_on_disk import Data
from ..engine.data_settings import refuse_moved_data, use_folder
from ..engine.hooks.progress import ProgressHook
from ..engine.plan import Machine, Plan, plan_settings
from ..engine.precision import use_amp
from ..engine.request import Request
from ..engine.runner import RegionletsRunner
from ..engine.seen_images import Seen, images_to_test, seen_by
from ..engine.settings import override
from ..engine.starting import join, on_main
from ..engine.stored_config import trains_without_flips
from ..engine.threshold import use_stored_threshold
from ..errors import UserError
from ..evaluation.summary import class_table, headline
from ..paths import StrPath
from .loading import Trained, open_weights

_CHOSEN_ON_VALIDATION = {'metrics': 'the best weights', 'min_score': 'the score threshold'}  # By their keys in `meta`.


@reusing_folders()
def test(
    weights: StrPath,
    data: StrPath | None = None,
    *,
    config: StrPath | None = None,
    zoo: StrPath | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The metrics of ``weights``: a file, a run folder or a zoo name. The other options are those of `measure`."""
    return measure(open_weights(weights, config, zoo, cfg_options), data, cfg_options=cfg_options, **options).metrics


test.__test__ = False  # type: ignore[attr-defined]  # Or pytest collects it wherever it is imported.


class Measured(NamedTuple):
    metrics: dict[str, Any]
    protocol: str
    """A few words on what they were measured on."""


@reusing_folders()
def measure(
    trained: Trained,
    data: StrPath | None = None,
    *,
    split: str | None = None,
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
) -> Measured:
    """Test opened weights, and print the result. The arguments are those of ``regionlets test``."""
    if out is not None and not str(out).endswith(('.pkl', '.pickle')):
        raise UserError(f'--out takes a .pkl file, not {out}')
    if tta and 'tta_pipeline' not in trained.cfg and trains_without_flips(trained.checkpoint['meta'].get('cfg')):
        raise UserError('these weights were trained without flips, so a flip may change a class; leave out --tta')
    plan, seen = _plan_test(trained, data, split, exif, cfg_options or {})
    cfg = plan.cfg
    join(cfg, launcher)
    work_dir = work_dir or on_main(lambda: run_folder.new_folder(Path('work_dirs', 'test')))
    if show or show_dir:
        cfg.setdefault('visualizer', dict(type='DetLocalVisualizer'))
        hook = dict(type='DetVisualizationHook', draw=True, show=show, wait_time=wait_time)
        cfg.merge_from_dict({'default_hooks.visualization': dict(hook, test_out_dir=show_dir and str(show_dir))})
    if use_amp(amp):
        cfg.test_cfg.fp16 = True  # bf16 on a CPU.
    if tta:
        _add_flips(cfg)

    level = logging.NOTSET if verbose else logging.WARNING
    runner = RegionletsRunner.from_plan(
        plan, work_dir, load_from=str(trained.path), launcher=launcher, console_level=level
    )
    if show_dir and Path(show_dir).is_absolute():  # MMDetection puts any other within this test's own folder.
        _refuse_pictures_in_data(Path(show_dir), runner.test_dataloader.dataset)
    runner.seen = seen
    use_stored_threshold(runner.test_evaluator, trained.checkpoint)
    runner.register_hook(progress := ProgressHook())
    if out is not None:
        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=str(out)))
    with closing(progress):
        metrics = runner.test()
    dataset = runner.test_dataloader.dataset
    protocol = _protocol(dataset, metrics.get('trained_on'))
    if dist.is_main_process():
        for line in class_table(metrics):
            print(line)
        if not seen.certain:
            print('note: these weights do not record their training images, so some may be among these')
        chosen = [words for key, words in _CHOSEN_ON_VALIDATION.items() if key in trained.checkpoint['meta']]
        if chosen and (count := seen.count(dataset, 'val')):
            print(f'note: {count} of these images chose {" and ".join(chosen)}, so new images may score a little lower')
        if show_dir:
            print(f'Pictures are in {Path(runner.work_dir, runner.timestamp, show_dir)}')
        print(f'{protocol}: {headline(metrics)}')
    return Measured(metrics, protocol)


def _plan_test(
    trained: Trained, source: StrPath | None, split: str | None, exif: str | None, options: Mapping[str, Any]
) -> tuple[Plan, Seen]:
    """The weights' own plan, on the images to test."""
    cfg, data = copy.deepcopy(trained.cfg), Data()
    exif = exif or options.get('exif') or next((node.get('exif') for node in folder_datasets(cfg)), None)
    if source is not None:
        use_folder(cfg, open_folder(source, exif), exif)
        folder_datasets(cfg)[0].split = None
        override(cfg, {key: value for key, value in options.items() if key.startswith('test_')})  # Again, on the new.
    nodes = folder_datasets(cfg)
    if split and not nodes:
        raise UserError('--split needs --data')
    for node in nodes:
        node.exif = exif
    refuse_moved_data(cfg, 'test')
    seen, chosen = seen_by(trained.checkpoint, trained.path, data, nodes), {}
    if len(nodes) == 1:
        nodes[0].split, images = images_to_test(data.folder(nodes[0]), split or nodes[0].get('split'), seen)
        chosen = {'test': images} if images else {}
    elif split:
        for node in nodes:
            node.split = split
    cfg.classes = trained.classes
    return replace(plan_settings(Request(cfg), data, Machine.current()), chosen_images=chosen), seen


def _refuse_pictures_in_data(pictures: Path, dataset: Any) -> None:
    """Each picture gets the name of its image, so it would replace that image, or be taken for a new one."""
    folders = {Path(dataset.get_data_info(index)['img_path']).parent for index in range(len(dataset))}
    if root := getattr(dataset, 'data_root', None):
        folders.add(Path(root).parent if Path(root).is_file() else Path(root))
    if any(pictures.resolve().is_relative_to(folder.resolve()) for folder in folders):
        raise UserError(f'--show-dir {pictures} lies in the data, whose images it could overwrite; pass another folder')


def _protocol(dataset: Any, trained_on: int | None) -> str:
    root = Path(getattr(dataset, 'data_root', None) or '')
    part = getattr(dataset, 'split', None) or Path(getattr(dataset, 'ann_file', '')).stem
    words = f'{(root.parent if root.is_file() else root).name} {part}, {len(dataset)} images'.strip()
    return f'{words} ({trained_on} trained on)' if trained_on else words


def _add_flips(cfg: Config) -> None:
    """Test-time augmentation as the config defines it, or else with a horizontal flip."""
    dataset = datasets(cfg, 'test')[0]
    flips = [dict(type='RandomFlip', prob=prob) for prob in (1.0, 0.0)]
    default = [*dataset.pipeline[:-1], dict(type='TestTimeAug', transforms=[flips, [dict(type='PackDetInputs')]])]
    dataset.pipeline = cfg.get('tta_pipeline', default)
    merge = dict(nms=dict(type='nms', iou_threshold=0.5), max_per_img=100)
    cfg.model = dict(cfg.get('tta_model', dict(type='DetTTAModel', tta_cfg=merge)), module=cfg.model)
