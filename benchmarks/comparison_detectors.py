"""Does each comparison detector learn? python -m benchmarks.comparison_detectors {fit,held-out} FOLDER

Each is its zoo config on ImageNet ResNet-18, with narrow layers and small images. `fit` trains and tests on 16 images;
`held-out` uses the folder's own splits. Run it again to go on; finished runs are only read.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import mmdet_regionlets
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.run_folder import last_checkpoint

from .measure import print_header, print_row

_RESNET = dict(
    _delete_=True,
    type='ResNet',
    depth=18,
    frozen_stages=2,
    norm_cfg=dict(type='BN', requires_grad=False),
    init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.tv_in1k'),
)
_TWO_STAGE = {
    'model.rpn_head.in_channels': 256,
    'model.rpn_head.feat_channels': 128,
    'model.rpn_head.anchor_generator.scales': [1.2, 2.8, 6, 11],
    'model.train_cfg.rpn.sampler.num': 64,
    'model.train_cfg.rpn_proposal': dict(nms_pre=600, max_per_img=100),
    'model.train_cfg.rcnn.sampler.num': 48,
    'model.test_cfg.rpn': dict(nms_pre=600, max_per_img=100, nms=dict(iou_threshold=0.7)),
    'model.test_cfg.rcnn.nms.iou_threshold': 0.45,
    'model.roi_head.bbox_head.in_channels': 128,
}
_DILATED = _TWO_STAGE | {
    'model.backbone': dict(_RESNET, strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2), out_indices=(2, 3)),
    'model.neck': dict(type='DilatedStageNeck', in_channels=512, out_channels=128),
}
_POOLED = {
    'model.roi_head.bbox_roi_extractor.out_channels': 128,
    'model.roi_head.bbox_head.trunk': dict(type='FCTrunk', out_channels=512, dropout=0, init_cfg=None),
}
_SSD_WIDTHS = (128, 256, 128, 128, 128, 128)
DETECTORS: dict[str, tuple[str, dict[str, Any]]] = {
    'Faster R-CNN': ('faster-rcnn_r101-dc5_60k_voc0712', _DILATED | _POOLED),
    'R-FCN': ('r-fcn_r101-dc5_60k_voc0712', _DILATED),
    'Deformable R-FCN': (
        'r-fcn_r101-dc5_60k_voc0712',
        _DILATED
        | {'model.roi_head.bbox_head.type': 'DeformableRFCNHead', 'model.roi_head.bbox_head.sampling_ratio': 2},
    ),
    'DP-FCN': ('dp-fcn_r101-dc5_60k_voc0712', _DILATED),
    'DSSD': (
        'dssd512_r101_120k_voc07pp12',
        {
            'model.backbone': dict(_RESNET, num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(1, 2)),
            'model.neck': dict(
                in_channels=_SSD_WIDTHS[:2],
                out_channels=_SSD_WIDTHS,
                level_strides=(2,) * 4,
                level_paddings=(1,) * 4,
                last_kernel_size=3,
                deconvolution_channels=96,
                prediction_channels=128,
            ),
            'model.bbox_head.in_channels': (128,) * 6,
            'model.bbox_head.anchor_generator': dict(
                strides=[8, 16, 32, 64, 128, 256],
                ratios=[[2], [2, 3], [2, 3], [2, 3], [2], [2]],
                min_sizes=[16, 36, 72, 120, 170, 220],
                max_sizes=[36, 72, 120, 170, 220, 270],
            ),
        },
    ),
    'ION': (
        'ion_vgg16_60k_voc0712',
        _TWO_STAGE
        | _POOLED
        | {
            'model.backbone': dict(_RESNET, strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2), out_indices=(1, 2, 3)),
            'model.neck.channels': 64,
            'model.rpn_head.in_channels': 512,
            'model.roi_head.bbox_roi_extractor.in_channels': [128, 256, 64, 512],
            'model.roi_head.bbox_roi_extractor.featmap_strides': [8, 16, 16, 16],
        },
    ),
    'LocNet': (
        'locnet_vgg16_60k_voc0712',
        _DILATED | _POOLED | {'model.roi_head.channels': 64, 'model.roi_head.candidates': 100},
    ),
    'YOLOv2': (
        'yolov2_darknet19_80k_voc07pp12',
        {
            'model.data_preprocessor': dict(mean=[124, 116, 104], std=[58, 57, 57], batch_augments=None),
            'model.backbone': dict(_RESNET, out_indices=(2, 3)),
            'model.neck': dict(in_channels=(256, 512), out_channels=256, passed_channels=32),
            'model.bbox_head': dict(
                in_channels=256, prior_images=100, anchors=[(0.6, 0.8), (1.3, 1.8), (2.5, 3.5), (5, 3.5), (6, 7)]
            ),
        },
    ),
}


def settings(name: str, steps: int, side: int = 256) -> dict[str, Any]:
    """One schedule for all, with no augmentation."""
    load, labels, pack = (dict(type=kind) for kind in ('LoadImageFromFile', 'LoadAnnotations', 'PackDetInputs'))
    resize = dict(type='Resize', scale=(side, side), keep_ratio=name not in ('DSSD', 'YOLOv2'))
    return DETECTORS[name][1] | {
        'train_cfg.max_iters': steps,
        'train_dataloader': dict(batch_size=2, num_workers=0),
        'train_dataloader.dataset.pipeline': [load, labels, resize, pack],
        'test_dataloader.num_workers': 0,
        'test_dataloader.dataset.pipeline': [load, resize, labels, pack],
        **dict.fromkeys(['val_dataloader', 'val_cfg', 'val_evaluator']),
        'optim_wrapper.optimizer': dict(_delete_=True, type='AdamW', lr=1e-3, betas=(0.9, 0.98), fused=True),
        'optim_wrapper.paramwise_cfg': dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
        'param_scheduler': [
            dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=20),
            dict(type='CosineAnnealingLR', by_epoch=False, eta_min_ratio=0.01),
        ],
        'auto_scale_lr.enable': False,
        'default_hooks.checkpoint': dict(interval=steps, save_best=None),
    }


def first_images(data: str, folder: Path, count: int = 16) -> Path:
    """A VOC folder that trains and tests on the first training images of ``data``, which is a VOC folder too."""
    source = Folder(data)
    images = sorted(Path(record.image) for record in source.select(source.roles['train']))[:count]
    for name in ('JPEGImages', 'Annotations', 'ImageSets/Main'):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for image in images:
        shutil.copyfile(image, folder / 'JPEGImages' / image.name)
        labels = Path('Annotations', image.with_suffix('.xml').name)
        shutil.copyfile(image.parents[1] / labels, folder / labels)
    for split in ('trainval', 'test'):
        (folder / 'ImageSets' / 'Main' / f'{split}.txt').write_text(''.join(f'{image.stem}\n' for image in images))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('check', choices=['fit', 'held-out'])
    parser.add_argument('data')
    parser.add_argument('--only', nargs='+', choices=DETECTORS, default=list(DETECTORS))
    parser.add_argument('--steps', type=int, default=400)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/comparison-detectors'))
    args = parser.parse_args()
    data, scores = first_images(args.data, args.work_dir / 'images') if args.check == 'fit' else args.data, {}
    for name in args.only:
        run = args.work_dir / f'{args.check}-{args.steps}' / name.replace(' ', '-')
        if not last_checkpoint(run):
            options = dict(work_dir=run, resume=True, amp=True, cfg_options=settings(name, args.steps))
            mmdet_regionlets.train(DETECTORS[name][0], data, **options)
        if not (result := run / 'metrics.json').exists():
            result.write_text(json.dumps(mmdet_regionlets.test(run, work_dir=run / 'test', amp=True)))
        scores[name] = json.loads(result.read_text())
    print_header('detector', 'mAP50', 'mAP70')
    for name, row in scores.items():
        print_row(name, *(f'{100 * row[key]:.1f}' for key in ('mAP50', 'mAP70')))


if __name__ == '__main__':
    main()
