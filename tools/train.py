"""Train a detector. Takes MMDetection's flags, and those of `regionlets train`."""

import sys

from mmdet_regionlets.cli import main

if __name__ == '__main__':
    sys.exit(main(['train', *sys.argv[1:]]))
