_base_ = 'faster-rcnn_r101-dc5_60k_voc0712.py'

model = dict(
    backbone=dict(
        dcn=dict(type='DeformableConv'),
        stage_with_dcn=(False, False, False, True),
        init_cfg=dict(fresh=['conv_offset']),
    ),
)
