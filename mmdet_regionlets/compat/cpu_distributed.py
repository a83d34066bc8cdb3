"""Gap: mmengine selects a CUDA device for every process, whatever the backend."""

import atexit
import datetime
import gc
import os

import torch
from mmengine import dist
from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel

from ..errors import UserError

# Each launcher's names for RANK, WORLD_SIZE and LOCAL_RANK.
_VARIABLES = {
    'pytorch': ('RANK', 'WORLD_SIZE', 'LOCAL_RANK'),
    'slurm': ('SLURM_PROCID', 'SLURM_NTASKS', 'SLURM_LOCALID'),
    'mpi': ('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE', 'OMPI_COMM_WORLD_LOCAL_RANK'),
}


def join_processes(launcher: str, dist_cfg: dict) -> None:
    """Join the process group, once: as configured on accelerators, and over gloo on CPUs."""
    if launcher == 'none' or dist.is_distributed():
        return
    if missing := [name for name in _VARIABLES[launcher] if name not in os.environ]:
        raise UserError(f'--launcher {launcher} needs {missing[0]}; start with tools/dist_train.sh or slurm_train.sh')
    if get_device() not in ('cpu', 'mps'):
        dist.init_dist(launcher, **dist_cfg)
        return
    for ours, theirs in zip(_VARIABLES['pytorch'], _VARIABLES[launcher], strict=True):
        os.environ[ours] = os.environ[theirs]
    torch.distributed.init_process_group('gloo', timeout=datetime.timedelta(seconds=dist_cfg.get('timeout', 1800)))
    atexit.register(_leave)


def _leave() -> None:
    """End gloo's threads. One that frees a tensor while Python shuts down aborts the process."""
    gc.collect()  # A finished runner's model still holds the group.
    if dist.is_distributed():
        torch.distributed.destroy_process_group()


def wrap_on_cpu(model: torch.nn.Module, find_unused_parameters: bool) -> torch.nn.Module:
    return MMDistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=find_unused_parameters)
