"""The frozen trunk's maps and the RPN's proposals, on disk. Several processes can fill one cache together."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from filelock import FileLock, Timeout
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.config import Config
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..engine.hooks.progress import progress_bar
from ..errors import UserError, building
from ..paths import replacing
from ..runtime.fusion import accelerate
from .fitting import Machine, fit, stack
from .images import Images
from .protocol import STRIDE, key_of, map_settings, proposal_settings

_SHARD = 250  # Images in a file.


def claim(locks: Mapping[Any, Path], is_done: Callable[[Any], bool]) -> Iterator[Any]:
    """Each job that is not done, under its lock. Those that another process holds are waited for last."""
    for timeout in (0, -1):
        for job, path in locks.items():
            try:
                (lock := FileLock(path)).acquire(timeout)
            except Timeout:
                continue
            try:
                if not is_done(job):
                    yield job
            finally:
                lock.release()


def _missing(files: list[Path]) -> Iterator[Path]:
    return claim({file: file.with_suffix('.lock') for file in files}, Path.exists)


def _save(tensors: dict[str, Tensor], path: Path) -> None:
    with replacing(path) as partial:
        save_file(tensors, partial)


def build(cfg: Any, machine: Machine, **defaults: Any) -> Any:
    with building('model'):
        module = MODELS.build(cfg, default_args=defaults)
    before = logging.root.manager.disable
    logging.disable(logging.INFO)  # mmengine would list every parameter.
    try:
        module.init_weights()
    finally:
        logging.disable(before)
    module.eval()  # A ResNet's returns nothing.
    return accelerate(module.to(machine.device))


class Cache:
    """Makes what is missing under ``root``. Other data or settings get other files."""

    def __init__(self, root: Path, cfg: Config, images: Images, machine: Machine) -> None:
        self.cfg, self.images, self.machine = cfg, images, machine
        folder = root / f'maps-{key_of(images.key, map_settings(cfg))}'
        folder.mkdir(parents=True, exist_ok=True)
        starts = range(0, len(images.records), _SHARD)
        shards = {folder / f'{start}.safetensors': range(start, min(start + _SHARD, starts.stop)) for start in starts}
        with progress_bar('maps', len(shards), unit='file', leave=False) as bar:
            for file in _missing([*shards]):
                _save({key: value for i in shards[file] for key, value in self._compute_maps(i).items()}, file)
                bar.update(sum(map(Path.exists, shards)) - bar.n)
        self._shards = [safe_open(file, 'pt') for file in shards]

        name = f'proposals-{key_of(proposal_settings(cfg))}'
        for file in _missing([rpn_file := folder / f'{name}-rpn.safetensors']):
            _save({key: value.contiguous() for key, value in self._train_rpn().state_dict().items()}, file)
        parts = {file.with_name(f'{name}-{file.name}'): numbers for file, numbers in shards.items()}
        for file in _missing([*parts]):
            (rpn := self._new_rpn()).load_state_dict(load_file(rpn_file))
            _save({str(index): self._propose(rpn, index) for index in parts[file]}, file)
        self._proposals = {int(key): boxes for file in parts for key, boxes in load_file(file).items()}

    def map(self, stage: int, index: int) -> Tensor:
        """``(H, W, C)`` of stage 4 or 5."""
        stored = self._shards[index // _SHARD].get_tensor(f'{index}.{stage}')
        return stored.to(self.machine.device, torch.bfloat16 if self.machine.amp else torch.float32)

    def proposals(self, index: int) -> Tensor:
        """Best first."""
        return self._proposals[index].to(self.machine.device)

    def recall(self, numbers: list[int], count: int) -> float:
        """The share of objects that one of an image's first ``count`` proposals covers at IoU 0.5."""
        found = []
        for index in numbers:
            truth = self.images.truth(index)
            overlaps = bbox_overlaps(torch.tensor(truth.boxes[~truth.ignored]).float(), self._proposals[index][:count])
            found += (overlaps >= 0.5).any(1).tolist()
        return float(np.mean(found))

    @functools.cached_property
    def _trunk(self) -> tuple[Any, Any]:
        torch.manual_seed(0)
        model = self.cfg.model
        return MODELS.build(model.data_preprocessor).to(self.machine.device), build(model.backbone, self.machine)

    @torch.no_grad()
    def _compute_maps(self, index: int) -> dict[str, Tensor]:
        (preprocess, backbone), path = self._trunk, self.images.records[index].image
        if (pixels := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) is None:
            raise UserError(f'{path}: the image cannot be decoded; convert it to JPEG or PNG')
        pixels = cv2.resize(pixels, self.images.shape(index)[::-1], interpolation=cv2.INTER_AREA)
        batch = preprocess(dict(inputs=[torch.from_numpy(pixels).movedim(2, 0)]))['inputs']
        with self.machine.autocast():
            stages = backbone(batch)
        if [batch.shape[3] / stage.shape[3] for stage in stages] != [STRIDE] * 2:
            raise UserError(f'the study needs a backbone that gives two maps of stride {STRIDE}')
        return {f'{index}.{4 + n}': stage[0].movedim(0, 2).half().contiguous().cpu() for n, stage in enumerate(stages)}

    def _new_rpn(self) -> Any:
        torch.manual_seed(0)
        model = self.cfg.model
        settings = dict(train_cfg=model.train_cfg.rpn, test_cfg=model.train_cfg.rpn_proposal)
        return build(model.rpn_head, self.machine, **settings)

    def _train_rpn(self) -> Any:
        """On ``train`` alone, so that its proposals on ``val`` are no better than on ``test``."""
        rpn, device = self._new_rpn(), self.machine.device

        def losses(batch: list[int]) -> dict[str, Any]:
            samples = [self.images.sample(index, device) for index in batch]
            for sample in samples:
                sample.gt_instances.labels.zero_()  # An RPN has one class.
            return rpn.loss((stack([self.map(4, index) for index in batch]),), samples)

        fit('RPN', rpn, losses, self.images.parts['train'], self.cfg.rpn_schedule, 0, self.machine)
        return rpn

    @torch.no_grad()
    def _propose(self, rpn: Any, index: int) -> Tensor:
        with self.machine.autocast():
            (found,) = rpn.predict((stack([self.map(4, index)]),), [self.images.sample(index, self.machine.device)])
        return found.bboxes.float().contiguous().cpu()
