"""Folders of labelled images, in the formats of docs/data.md. Nothing here imports PyTorch."""

from .folder import Folder, open_folder, reusing_folders
from .records import Box, Problem, Record, class_key

__all__ = ['Box', 'Folder', 'Problem', 'Record', 'class_key', 'open_folder', 'reusing_folders']
