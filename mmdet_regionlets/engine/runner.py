import copy
import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.logging import MMLogger
from mmengine.model import BaseTTAModel, is_model_wrapper, revert_sync_batchnorm
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model

from .. import run_folder
from ..annotations import class_key, reusing_folders
from ..compat.cpu_distributed import join_processes, wrap_on_cpu
from ..errors import UserError, building
from ..paths import replacing
from . import checkpoints
from . import loops as loops
from .config_tree import config_text
from .hooks.buffers import SharedBuffersHook
from .hooks.guards import FiniteLossHook, InterruptHook, diverged
from .hooks.report import ReportHook
from .settings import resolve, speed_up


def join(cfg: Config) -> None:
    join_processes(cfg.get('launcher', 'none'), dict(cfg.get('env_cfg', {}).get('dist_cfg', {})))


@RUNNERS.register_module()
class RegionletsRunner(Runner):
    """mmengine's runner, made to fit the data, stop on divergence, save atomically, load no code, and run on
    CPUs. ``runner_type='RegionletsRunner'`` selects it under MMDetection's own tools too."""

    _testing = False
    _resuming = False

    build_model = building('model')(Runner.build_model)
    build_train_loop = building('training data or loop')(Runner.build_train_loop)
    build_val_loop = building('validation')(Runner.build_val_loop)
    build_test_loop = building('test')(Runner.build_test_loop)
    build_optim_wrapper = building('optimizer')(Runner.build_optim_wrapper)
    build_param_scheduler = building('schedule')(Runner.build_param_scheduler)
    register_hooks = building('hooks')(Runner.register_hooks)

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'RegionletsRunner':
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        join(cfg)
        with reusing_folders():
            resolve(cfg, dist.get_world_size())
        return super().from_cfg(cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        # mmengine shares loggers and message hubs by name, and two runs can start in the same second.
        while MMLogger.check_instance_created(self._experiment_name):
            self._experiment_name += '+'
        logger = super().build_logger(*args, **kwargs)
        logger.handlers[0].setLevel(max(logger.handlers[0].level, self.cfg.get('console_level', logging.NOTSET)))
        logger.handlers[0].addFilter(lambda record: 'will be deprecated in future' not in record.getMessage())
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        return super().build_visualizer(visualizer and {**visualizer, 'name': self._experiment_name})

    def dump_config(self) -> None:
        """Left to `train`, so that a test or a refused run keeps the folder's config."""

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> torch.nn.Module:
        speed_up(model, self.cfg)
        if self.distributed and get_device() == 'cpu':
            return wrap_on_cpu(revert_sync_batchnorm(model), self.cfg.get('find_unused_parameters', False))
        return super().wrap_model(model_wrapper_cfg, model)

    @property
    def detector(self) -> torch.nn.Module:
        return self.model.module if is_model_wrapper(self.model) else self.model

    @cached_property
    def _recorded_config(self) -> str:
        of_this_start = ('resume', 'resume_from', 'launcher', 'console_level')
        return config_text(Config({key: value for key, value in self.cfg.items() if key not in of_this_start}))

    @property
    def _total_batch(self) -> int:
        return self.train_dataloader.batch_sampler.batch_size * self.world_size

    def train(self) -> torch.nn.Module:
        run = Path(self.work_dir)
        if not self._resume:
            run_folder.refuse_overwrite(run)
        dist.barrier()
        if dist.is_main_process():
            for leftover in run.glob('.*.partial'):
                leftover.unlink()
            with replacing(run / run_folder.CONFIG) as partial:
                partial.write_text(self._recorded_config, encoding='utf-8')
        interrupts, report = InterruptHook(), ReportHook()
        for hook in (FiniteLossHook(), SharedBuffersHook(), report, interrupts):
            self.register_hook(hook)
        with reusing_folders(), interrupts.listening():
            model = super().train()
        validated = any(row.get('metrics') and row['step'] == self.iter for row in report.rows)
        if self._resume and self.val_loop is not None and not from_main(validated):  # Killed after the last save.
            self.val_loop.run()
        return model

    def test(self) -> dict:
        self._testing = True
        with reusing_folders():
            return super().test()

    def load_or_resume(self) -> None:
        """``resume`` goes on from the folder's last checkpoint. With none, the run starts, from ``load_from``."""
        if self._has_loaded:
            return
        # MMDetection's own tool gives the file of `--resume FILE` as load_from.
        named = self.cfg.get('resume_from', self._load_from)
        if self._resume and not self._testing and (source := named or run_folder.last_checkpoint(Path(self.work_dir))):
            self.resume(str(source))
        elif self._load_from:
            self.load_checkpoint(self._load_from)

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        self._resuming = True
        super().resume(filename, *args, **kwargs)
        # A fused optimizer walks raw memory, so its state must lie as the weights do now.
        for parameter, state in self.optim_wrapper.optimizer.state.items():
            for name, value in state.items():
                if isinstance(value, torch.Tensor) and value.shape == parameter.shape and value.ndim > 1:
                    state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)

    def load_checkpoint(self, filename: str, map_location: Any = 'cpu', strict: bool = False, **kwargs: Any) -> dict:
        content = checkpoints.read_checkpoint(filename)
        content['meta'].pop('config', None)  # `resume` would execute it.
        self.call_hook('after_load_checkpoint', checkpoint=content)
        if self._resuming and 'optimizer' not in content:
            raise UserError(f'{filename} holds no optimizer state, so no run can resume from it; use load_from')
        if self._resuming and (batch := content['meta'].get('batch', self._total_batch)) != self._total_batch:
            raise UserError(
                f'{filename} was trained on {batch} images a step, and its rate and schedule do not fit '
                f'{self._total_batch}; set train_dataloader.batch_size so that all processes together take {batch}'
            )
        if self._testing or self._resuming or strict:
            self._check_classes(content, filename)
            detector = self.detector
            checkpoints.load_weights(
                detector.module if isinstance(detector, BaseTTAModel) else detector, content, filename
            )
        else:
            _load_checkpoint_to_model(self.detector, content, logger=self.logger, **kwargs)
        self._has_loaded = True
        self.logger.info(f'Loaded {filename}')
        return content

    def _check_classes(self, content: dict, filename: str) -> None:
        loader = self.test_dataloader if self._testing else self.train_dataloader
        stored = content['meta'].get('dataset_meta', {}).get('classes')
        current = getattr(loader.dataset, 'metainfo', {}).get('classes')
        if stored and current and [*map(class_key, stored)] != [*map(class_key, current)]:
            raise UserError(
                f'{filename} knows the classes {stored}, but the config has {current}; set classes to the former'
            )

    @dist.master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: None = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict | None = None,
        by_epoch: bool = True,
        backend_args: None = None,
    ) -> None:
        """mmengine's layout, in plain types only, and without the log's history."""
        state = self.detector.state_dict()
        if broken := [name for name, tensor in state.items() if not tensor.isfinite().all()]:
            raise diverged(self, f'the weights are not finite ({broken[0]})')
        hub = self.message_hub.state_dict()
        about = dict(epoch=self.epoch + by_epoch, iter=self.iter + (not by_epoch), seed=self.seed)
        about.update(cfg=self._recorded_config, dataset_meta=getattr(self.train_dataloader.dataset, 'metainfo', {}))
        content = dict(
            meta={**about, 'experiment_name': self.experiment_name, 'batch': self._total_batch, **(meta or {})},
            state_dict={name: tensor.cpu() for name, tensor in state.items()},
            message_hub=checkpoints.plain({**hub, 'log_scalars': {}}),
        )
        if save_optimizer:
            content['optimizer'] = checkpoints.plain(self.optim_wrapper.state_dict())
        if save_param_scheduler and self.param_schedulers:
            content['param_schedulers'] = checkpoints.plain([each.state_dict() for each in self.param_schedulers])
        self.call_hook('before_save_checkpoint', checkpoint=content)
        Path(out_dir).mkdir(parents=True, exist_ok=True)
        checkpoints.write_checkpoint(content, Path(out_dir, filename))


def from_main(value: Any) -> Any:
    """The main process's ``value``, in every process."""
    values = [value]
    dist.broadcast_object_list(values)
    return values[0]
