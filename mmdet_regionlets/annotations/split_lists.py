"""Text files that list a split's images where no governing file points to them: ``ImageSets/Main``, ``train.txt``."""

from collections import defaultdict

from .files import fold, parent, stem
from .ledger import Ledger
from .matching import Finder
from .naming import is_split_name, meaning
from .records import Part


def image_sets_top(path: str) -> str | None:
    """For a file in VOC's ``ImageSets``, the folder that holds that one."""
    for folder in (parent(path), parent(parent(path))):
        if fold(folder).endswith(('/imagesets', '/image_sets', '/sets')):
            return parent(folder)
    return None


def is_for_another_task(path: str, lines: list[str]) -> bool:
    """The challenge also lists images for segmentation and the like, and for each class (``cat_train.txt``)."""
    if not fold(parent(path)).endswith(('/main', 'sets')):
        return True
    return '_' in stem(path) and all(line.split()[1:] and line.split()[-1] in ('-1', '0', '1') for line in lines)


def _choose(paths: list[str], lists: dict[str, list[str]], ledger: Ledger) -> list[str]:
    """Of one folder's lists for one split, the plainly named ones, or else all, if they share no image."""
    own = [set(lists[path]) for path in paths]
    are_apart = len(set().union(*own)) == sum(map(len, own))
    chosen = [path for path in paths if is_split_name(stem(path))] or (paths if are_apart else [])
    for path in paths:
        if path not in chosen:
            other = (chosen or [other for other in paths if other != path])[0]
            if chosen:
                ledger.set_aside('ignored', path, f'{other} lists that split')
            else:
                ledger.error('two-readings', path, f'it and {other} both list one split; remove one of the two')
    return chosen


def read(lists: dict[str, list[str]], darknet: bool, finder: Finder, ledger: Ledger) -> list[Part]:
    """``darknet`` says that the folder is laid out for Darknet, whose users call their validation list test.txt."""
    rivals = defaultdict(list)
    for path in lists:
        if split := meaning(stem(path)):
            rivals[parent(path), split].append(path)
        else:
            ledger.set_aside('ignored', path, 'it lists images, but its name is that of no split')
    parts = []
    listed_by: dict[str, tuple[str, str]] = {}
    for (folder, split), paths in rivals.items():
        for path in _choose(paths, lists, ledger):
            name, top = stem(path), image_sets_top(path)
            images = list(finder.named(lists[path], path, name, top or '').values())
            if (
                darknet
                and not top
                and split == 'test'
                and (folder, 'train') in rivals
                and (folder, 'val') not in rivals
            ):
                ledger.warn('no-test', path, 'as in Darknet it is the validation list, so there is no test split')
                name = 'val'
            for image in images:
                other, other_split = listed_by.setdefault(image, (path, split))
                if parent(other) != folder and {split, other_split} in ({'train', 'val'}, {'train', 'test'}):
                    message = f'it and {other} put {image} into different splits; keep the lists of one folder'
                    ledger.error('two-readings', path, message)
                    break
            ledger.used.add(path)
            parts.append(Part(name, path, images))
    return parts
