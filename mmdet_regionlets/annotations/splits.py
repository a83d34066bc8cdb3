"""The automatic split: which images are held out for validation where the folder does not say."""

from collections import Counter, defaultdict
from typing import NamedTuple

from .copies import Likeness
from .ledger import Ledger
from .records import Record, class_key

HELD_OUT = 0.2
# The correlation from which two images count as near-copies. Where all images show one scene, as from a fixed
# camera, the first leaves nothing to hold out, and the next ones are tried. None stands for the same bytes.
_LIKENESSES = (0.7, 0.85, 0.95, 0.99, None)


class Division(NamedTuple):
    train: list[Record]
    val: list[Record]
    shares_scenes: bool
    """Whether near-copies had to go to both sides."""


class _Group(NamedTuple):
    """Images that stay on one side."""

    members: list[int]
    classes: Counter[str]
    """How many of them hold each class."""


def _choose(groups: list[_Group], wanted: int) -> set[int]:
    """The images to hold out: first a group for each class, the rarest first, then others up to ``wanted``."""
    total, by_class = Counter[str](), defaultdict(list)
    for group in groups:
        for name, count in group.classes.items():
            total[name] += count
            by_class[name].append(group)
    left, held = total.copy(), set[int]()
    most = sum(len(group.members) for group in groups) // 2

    def can_spare(group: _Group, share: float) -> bool:
        """Whether training keeps more than ``share`` of each class's images."""
        keeps = all(left[name] - count > share * total[name] for name, count in group.classes.items())
        return keeps and group.members[0] not in held and len(held) + len(group.members) <= most

    def take(group: _Group) -> None:
        held.update(group.members)
        left.subtract(group.classes)

    for name in sorted(by_class, key=lambda name: (len(by_class[name]), name)):
        if left[name] == total[name] and (spare := [group for group in by_class[name] if can_spare(group, 0)]):
            fair = max(1, min(wanted - len(held), round(total[name] * HELD_OUT)))
            take(min(spare, key=lambda group: max(len(group.members), fair)))
    for group in groups if held else ():
        if len(held) >= wanted:
            break
        if len(held) + len(group.members) / 2 <= wanted and can_spare(group, 0.5):
            take(group)
    return held


def divide(records: list[Record], ledger: Ledger) -> Division:
    """Hold out a fifth. The images' content and labels decide, not their paths, and added images move few others."""
    if len(records) < 2:
        return Division(records, [], False)
    likeness = Likeness(records, ledger)
    classes = [{class_key(box.name) for box in record.boxes if not box.crowd} for record in records]
    order = sorted(range(len(records)), key=likeness.keys.__getitem__)
    wanted = max(1, round(len(records) * HELD_OUT))
    best, shares_scenes = set[int](), False
    for least in _LIKENESSES:
        numbers, members = likeness.groups(least), defaultdict(list)
        for index in order:
            members[numbers[index]].append(index)
        groups = [_Group(some, Counter([name for i in some for name in classes[i]])) for some in members.values()]
        if len(held := _choose(groups, wanted)) > len(best):
            best, shares_scenes = held, least != _LIKENESSES[0]
        if 4 * len(best) >= wanted:
            break
    train = [record for index, record in enumerate(records) if index not in best]
    return Division(train, [records[index] for index in sorted(best)], shares_scenes)
