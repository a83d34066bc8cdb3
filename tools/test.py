"""Test a detector. Takes MMDetection's flags, and those of `regionlets test`."""

import sys

from mmdet_regionlets.cli import test_tool

if __name__ == '__main__':
    sys.exit(test_tool())
