_base_ = [
    '../_base_/models/dp-fcn_r101-dc5.py',
    '../_base_/datasets/voc0712.py',
    '../_base_/schedules/60k.py',
    '../_base_/runtime.py',
]
