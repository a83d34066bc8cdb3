"""Adds to the wheel what pyproject.toml cannot state: the start-up hook, and the configs and weights in ``.mim/``."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildPy(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # The checkout's own configs are used.
            shutil.copy('mmdet_regionlets.pth', self.get_finalized_command('install').install_lib)
            return
        shutil.copy('mmdet_regionlets.pth', self.build_lib)
        mim = Path(self.build_lib, 'mmdet_regionlets', '.mim')
        shutil.rmtree(mim, ignore_errors=True)
        for folder in ('configs', 'tools', 'weights'):
            shutil.copytree(folder, mim / folder, ignore=shutil.ignore_patterns('__pycache__', '.*'))
        shutil.copy('model-index.yml', mim)


setup(cmdclass={'build_py': BuildPy})
