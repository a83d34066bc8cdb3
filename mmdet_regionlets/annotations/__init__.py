"""Folders of labelled images, in VOC, COCO or YOLO format. Nothing here imports PyTorch."""

from .folder import Folder, open_folder, reusing_folders
from .records import Box, Problem, Record, class_key

__all__ = ['Box', 'Folder', 'Problem', 'Record', 'class_key', 'open_folder', 'reusing_folders']
