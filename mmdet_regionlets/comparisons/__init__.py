"""The detectors that the first report compares with, and that MMDetection lacks. Each has a README in configs/."""

from . import dp_fcn as dp_fcn
from . import dssd as dssd
from . import hard_examples as hard_examples
from . import ion as ion
from . import locnet as locnet
from . import r_fcn as r_fcn
from . import yolov2 as yolov2
from . import yolov2_head as yolov2_head
