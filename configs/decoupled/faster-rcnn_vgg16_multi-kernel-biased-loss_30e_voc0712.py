_base_ = 'faster-rcnn_vgg16_30e_voc0712.py'

model = dict(roi_head=dict(bbox_head=dict(type='MultiKernelBBoxHead', loss_bbox=dict(type='ShapeBiasedSmoothL1Loss'))))
