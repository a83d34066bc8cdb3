from collections.abc import Mapping
from typing import Any


def headline(metrics: Mapping[str, Any]) -> str:
    """The means of any evaluator on one line, in percent."""
    means = [f'{key} {100 * value:.1f}' for key, value in metrics.items() if 'mAP' in key and not key.startswith('AP')]
    method = f' (AP by {metrics["AP_method"]})' if 'AP_method' in metrics else ''
    return ', '.join(means) + method or ', '.join(f'{key} {value}' for key, value in metrics.items()) or 'no metrics'
