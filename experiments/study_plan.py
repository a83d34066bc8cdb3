"""The runs behind docs/study.md. This makes those that experiments/study.jsonl lacks:

OMP_NUM_THREADS=1 python experiments/study_plan.py data/VOCdevkit    # once for each core
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import mmdet_regionlets
from mmdet_regionlets.head_study.results import Row, read_results

RESULTS = Path(__file__).resolve().parent / 'study.jsonl'


class Head(NamedTuple):
    config: str
    options: dict[str, Any] = {}

    def but(self, part: str, **settings: Any) -> 'Head':
        return Head(self.config, self.options | {f'{part}.{key}': value for key, value in settings.items()})

    @property
    def is_as_in_the_zoo(self) -> bool:
        return not any(key.startswith('model.') for key in self.options)


class Table(NamedTuple):
    split: str
    seeds: int
    heads: dict[str, Head]
    in_the_zoo: bool = True
    """Whether its figures go to the zoo, for heads that are as their configs have them."""


_HEAD, _OPTIMIZER = 'model.roi_head', 'schedule.optim_wrapper.optimizer'
_EXTRACTOR, _CLASSIFIER, _BOXES = f'{_HEAD}.bbox_roi_extractor', f'{_HEAD}.cls_roi_extractor', f'{_HEAD}.bbox_head'


def _first(name: str, variant: str = '') -> Head:
    return Head('_'.join(filter(None, [name, 'r101-dc5', variant, '60k_voc0712'])))


def _second(name: str) -> Head:
    return Head(f'{name}_30e_voc0712')


def _position_sensitive(name: str) -> Head:
    """With the other heads' random sampler, in place of its config's hard example mining."""
    sampler = dict(type='RandomSampler', num=64, pos_fraction=0.25, add_gt_as_proposals=True)
    return _first(name).but('model.train_cfg.rcnn.sampler', **sampler)


_ALIGN, _REGIONLETS = _first('faster-rcnn'), _first('regionlets')
_SLOW = _REGIONLETS.but(_EXTRACTOR, step=0.1)
_SAME_BANK, _BANK = _second('faster-rcnn_r18-c4_bank'), _second('decoupled_r18-c4_bank')
_REFERENCES = {'RoIAlign': _ALIGN, 'Deep Regionlets': _REGIONLETS, 'Step 0.1': _SLOW}
REGIONS, DENSITIES = (2, 3, 4), (2, 3, 4, 5, 6)

_MAIN = {
    'RoIAlign': _ALIGN,
    'Enlarged box': _first('faster-rcnn', 'enlarged-box'),
    'Deformable RoI pooling': _first('faster-rcnn', 'dpool'),
    'Global RSN': _first('regionlets', 'global-rsn'),
    'Offset-only': _first('regionlets', 'offset-only'),
    'Non-gating': _first('regionlets', 'non-gating'),
    'Deep Regionlets': _REGIONLETS,
    'Two passes': _first('faster-rcnn', 'two-pass'),
}
_RATES = {
    f'{name}, rate {lr}': head.but(_OPTIMIZER, lr=lr)
    for name, head in (('RoIAlign', _ALIGN), ('Step 0.1', _SLOW))
    for lr in (0.005, 0.02)
}
_R_FCN_RATES = {
    'R-FCN, rate 0.01': _position_sensitive('r-fcn'),
    'R-FCN, rate 0.6': _position_sensitive('r-fcn').but(_OPTIMIZER, lr=0.6),
}
_READINGS = {
    'Step 0.1, channel gate': _SLOW.but(_EXTRACTOR, gate='channel'),
    'Step 0.1, average pool': _SLOW.but(_EXTRACTOR, pool='avg'),
    'Step 0.1, descriptor 3x3': _SLOW.but(_EXTRACTOR, descriptor=3),
}
_R_FCN = _position_sensitive('r-fcn').but(_OPTIMIZER, lr=0.2)
_POSITION_SENSITIVE = {
    'R-FCN': _R_FCN,
    'Deformable R-FCN': _R_FCN.but(_BOXES, type='DeformableRFCNHead', sampling_ratio=2),
    'DP-FCN': _position_sensitive('dp-fcn').but(_OPTIMIZER, lr=0.2),
}
_DECOUPLED = {
    'Separate branches': _second('decoupled_r18-c4'),
    'Separate, naive': _second('decoupled_r18-c4_naive'),
    'Separate, naive, normalised': _second('decoupled_r18-c4_naive').but(_CLASSIFIER, normalize=True),
    'Separate, bank': _BANK,
    'Separate, bank, gamma 0.5': _second('decoupled_r18-c4_bank-gamma0.5'),
    'Separate, bank, gamma 0.25': _second('decoupled_r18-c4_bank-gamma0.25'),
    'Separate, bank, normalised': _BANK.but(_CLASSIFIER, normalize=True),
    'Same branch, bank': _SAME_BANK,
    'Same branch, bank, normalised': _SAME_BANK.but(_EXTRACTOR, normalize=True),
    'Multiple kernels, biased loss': _second('faster-rcnn_vgg16_multi-kernel-biased-loss'),
}
_GRID = {
    f'r{regions}-d{density}': _first('regionlets', '' if regions == density == 4 else f'r{regions}-d{density}')
    for regions in REGIONS
    for density in DENSITIES
}


def _aligned(size: int) -> Head:
    head = _ALIGN.but(_HEAD, type='TwoPassRoIHead').but(_EXTRACTOR, output_size=size, box_scale=1.5)
    return head.but(_BOXES, roi_feat_size=size)


_LIGHT = _REGIONLETS.but(_EXTRACTOR, descriptor=3, gate=None, density=2, box_scale=1.5)
_LIGHT = _LIGHT.but(_HEAD, type='TwoPassRoIHead')
_SEPARATE, _SELECTING = _DECOUPLED['Separate branches'], dict(type='RegionletRoIExtractor')
_VARIANTS = {
    'Projective regions': _REGIONLETS.but(_EXTRACTOR, transform='projective'),
    '6x6 regions': _REGIONLETS.but(_EXTRACTOR, regions=6),
    'Separate, regionlets for classes': _SEPARATE.but(_HEAD, cls_roi_extractor=_SELECTING),
    'Separate, regionlets for both': _SEPARATE.but(_HEAD, bbox_roi_extractor={'_delete_': True, **_SELECTING}),
}
_CANDIDATES = {
    'Enlarged box': _MAIN['Enlarged box'],
    'Two passes, RoIAlign 4x4': _aligned(4).but(_HEAD, first_size=4),
    'Two passes, RoIAlign 5x5': _aligned(5),
    'Two passes, RoIAlign 5x5, box enlarged twice': _MAIN['Two passes'].but(_EXTRACTOR, box_scale=2.0),
    'Two passes, RoIAlign 5x5, FC 512': _aligned(5).but(_BOXES, trunk=dict(type='FCTrunk', out_channels=512)),
    'Two passes, 4x4 regions, step 0.1': _LIGHT.but(_EXTRACTOR, step=0.1),
    'Two passes, 5x5 regions': _LIGHT.but(_EXTRACTOR, regions=5),
    'Two passes, 5x5 regions, step 0.1, average': _LIGHT.but(_EXTRACTOR, regions=5, step=0.1, pool='avg'),
}

TABLES = {
    'test': Table('test', 3, _MAIN),
    'references': Table('val', 3, _REFERENCES),
    'rates': Table('val', 1, _RATES, in_the_zoo=False),
    'readings': Table('val', 1, _READINGS),
    'position_sensitive': Table('val', 1, _POSITION_SENSITIVE),
    'r_fcn_rates': Table('val', 1, _R_FCN_RATES, in_the_zoo=False),
    'decoupled': Table('val', 1, _DECOUPLED),
    'grid': Table('val', 1, _GRID),
    'variants': Table('val', 1, _VARIANTS),
    'candidates': Table('val', 1, _CANDIDATES),
}


def seeds_of(head: Head, split: str, rows: list[Row]) -> list[Row]:
    """Found by name, since a key changes with the release's trainer."""
    return [row for row in rows if (row['head'], row['options'], row['split']) == (*head, split)]


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data')
    parser.add_argument('--work-dir', default='work_dirs/study')
    args = parser.parse_args()
    for split, seeds, heads, _ in TABLES.values():
        for head in heads.values():
            if len(seeds_of(head, split, read_results(RESULTS))) < seeds:
                mmdet_regionlets.study(
                    head.config, args.data, final=split == 'test', seeds=seeds, work_dir=args.work_dir,
                    results=RESULTS, amp=True, cfg_options=head.options,
                )  # fmt: skip
