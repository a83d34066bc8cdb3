_base_ = [
    '../_base_/models/ion_vgg16.py',
    '../_base_/datasets/voc07pp12.py',
    '../_base_/schedules/60k.py',
    '../_base_/runtime.py',
]
