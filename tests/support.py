"""Shared by the tests that need MMDetection. What the benchmarks need too is in devtools/."""

import subprocess
from pathlib import Path

import torch
from mmengine.structures import InstanceData

from devtools.building import build as build
from devtools.building import sample as sample
from devtools.building import shake as shake
from devtools.building import without_pretrained as without_pretrained
from devtools.building import zoo_config as zoo_config
from devtools.commands import REGIONLETS as REGIONLETS
from devtools.commands import STOCK_TOOLS as STOCK_TOOLS
from devtools.commands import options as options
from mmdet_regionlets.engine.data_on_disk import Data
from mmdet_regionlets.engine.plan import Machine, plan_settings
from mmdet_regionlets.engine.request import Request

CHECKOUT = Path(__file__).resolve().parents[1]
IN_PROCESS = {f'{role}_dataloader.num_workers': 0 for role in ('train', 'val', 'test')}


def resolve(cfg, processes):
    """Replace the settings of ``cfg`` by those of its plan."""
    plan = plan_settings(Request.of_config(cfg), Data(), Machine.current()._replace(processes=processes))
    for key in plan.cfg:
        cfg[key] = plan.cfg[key]


def proposed(*images):
    return [InstanceData(bboxes=torch.tensor(boxes).float().view(-1, 4)) for boxes in images]


def command(*words, check=True, **kwargs):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, timeout=400, **kwargs)
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done
