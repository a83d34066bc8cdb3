_base_ = [
    '../_base_/models/r-fcn_r101-dc5.py',
    '../_base_/datasets/voc07pp12.py',
    '../_base_/schedules/60k.py',
    '../_base_/runtime.py',
]
