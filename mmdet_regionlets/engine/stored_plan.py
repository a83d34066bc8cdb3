"""A plan as a run stores it: its config as text, and the rest as JSON. docs/runs.md has the format."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from .. import run_folder
from ..errors import UserError
from ..paths import StrPath, replacing
from .checkpoints import FORMAT, stored_classes
from .config_tree import config_text
from .own_modules import module_files
from .plan import Plan
from .stored_config import UNREADABLE, parse_config


def plan_text(plan: Plan) -> str:
    """All of the plan but its config."""
    splits = {role: ' '.join(examples) for role, examples in plan.splits.items() if examples}
    asked = {key: value for key, value in plan.asked.items() if key != 'device'}  # It holds for one start.
    about = dict(format=FORMAT, classes=plan.classes, shipped=plan.shipped, asked=asked)
    sources = dict(from_files=plan.from_files, overridden=plan.overridden)
    return json.dumps({**about, **sources, 'regroups': plan.regroups, 'splits': splits}, indent=1)


def plan_meta(plan: Plan) -> dict[str, str]:
    """The plan's entries in a checkpoint's ``meta``."""
    return dict(cfg=config_text(plan.cfg), plan=plan_text(plan))


def write_plan(meta: dict[str, str], run: Path) -> None:
    """The config and the plan, and a copy of the user's modules, so that the folder works wherever it is moved."""
    modules = []
    with suppress(*UNREADABLE):  # The config holds Python objects.
        modules = module_files(parse_config(meta['cfg']))
    for module in modules:
        if module.name != run_folder.CONFIG and module.parent.resolve() != run.resolve():
            with replacing(run / module.name) as partial:
                shutil.copyfile(module, partial)
    for name, text in ((run_folder.CONFIG, meta['cfg']), (run_folder.PLAN, meta['plan'])):
        with replacing(run / name) as partial:
            partial.write_text(text, encoding='utf-8')


def read_plan(checkpoint: dict[str, Any], source: StrPath, cfg: Config) -> Plan | None:
    """The checkpoint's plan, or nothing if it has none. The caller reads ``cfg``, and decides how far to trust it."""
    if 'plan' not in checkpoint['meta']:
        return None
    try:
        stored = json.loads(checkpoint['meta']['plan'])
        splits = {role: tuple(text.split()) for role, text in stored['splits'].items()}
        from_files, shipped = (tuple(map(str, stored[key])) for key in ('from_files', 'shipped'))
        classes = tuple(stored_classes(checkpoint))
        overridden = None if stored.get('overridden') is None else dict(stored['overridden'])
        return Plan(
            cfg, classes, splits, dict(stored['asked']), from_files, shipped, bool(stored['regroups']), overridden
        )
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise UserError(f'the plan in {source} is damaged; copy or download the file again') from error
