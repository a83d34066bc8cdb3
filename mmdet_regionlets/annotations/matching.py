"""Which image a label means.

Labels that were written together lie together: those of one folder, or those that one file gives the same
folder. So the search picks one home for such a group, and a label whose image is not there is an error. It
never moves on alone to another folder's image of the same name.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from . import naming
from .files import Files, fold, is_image, parent, stem, suffix
from .ledger import Ledger

Index = dict[str, list[str]]
"""Images by their folded stem."""

_MOST_TWINS = 8  # Among more images of one stem, the suffix is no reason to choose.


class _Wanted(NamedTuple):
    """One label's image."""

    source: str
    written: str
    """The path as the label file has it, or ``''`` where the file's own name counts."""
    name: str
    other_name: str
    """The stem to try where no image has ``name``."""
    ending: str

    def candidates(self, index: Index) -> list[str]:
        return index.get(self.name) or index.get(self.other_name) or []


class _Group(NamedTuple):
    """What is known about where some labels' images lie."""

    near: str
    """The folder of the label files."""
    written: str
    """The folder that they give for their images."""
    hint: str
    """The split or subset that they are of."""
    per_image: bool


def _parse(written: str) -> tuple[str, str, str]:
    """(folder, folded stem, suffix) of a path from any machine. It may lack the suffix."""
    folder, _, name = written.strip().strip('"').replace('\\', '/').rpartition('/')
    return (folder, fold(stem(name)), suffix(name)) if is_image(name) else (folder, fold(name), '')


def _shared_start(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    return len(os.path.commonprefix([one, other]))


class Finder:
    """Finds images for labels, and reports the labels that have none or several."""

    def __init__(self, files: Files, ledger: Ledger) -> None:
        self._files, self._ledger = files, ledger
        self._indexes: dict[str, Index] = {}
        for image in files.images:
            self._indexes.setdefault(parent(image), {}).setdefault(fold(stem(image)), []).append(image)
        self._by_folded_path = {fold(folder): folder for folder in self._indexes}
        self._by_place: dict[tuple[str, ...], list[str]] = defaultdict(list)
        # Folders of images by a clue to them: the last words of their place, or the name of their split.
        self._by_clue: dict[tuple[str, ...] | str, list[str]] = defaultdict(list)
        for folder in self._indexes:
            place = self._place(folder)
            self._by_place[place].append(folder)
            if not naming.holds_masks(relative := files.relative(folder)):
                for start in range(len(place) + 1):
                    self._by_clue[place[start:]].append(folder)
                self._by_clue[naming.meaning(naming.split_folder(relative))].append(folder)
        self._joined: dict[tuple[str, ...] | str, Index] = {}
        self._claims: dict[tuple[bool, str, str], tuple[tuple[str, ...], bool, _Wanted]] = {}
        self._owners: dict[str, str] = {}  # By image: the file that labels it and is named after its folder.
        # For each label file that is not named after its images' folder: its split, and the images that it matched.
        self._guests: list[tuple[str, list[tuple[_Wanted, str]]]] = []

    def has_namesake(self, path: str) -> bool:
        """Whether any image has the stem of ``path``."""
        return fold(stem(path)) in self._with_clue(())

    def has_image_at(self, label: str) -> bool:
        """Whether an image in the place of ``label`` has its stem."""
        name = fold(stem(label))
        return any(name in self._indexes[folder] for folder in self._by_place.get(self._place(parent(label)), ()))

    def beside(self, labels: dict[str, str]) -> dict[str, str]:
        """The image of each file that labels one image. The values of ``labels`` are the paths written in them.

        The file's own name counts first, since files are often renamed without their content.
        """
        groups, inside = defaultdict(list), {}
        taken = {(parent(label), fold(stem(label))) for label in labels}
        for label, written in labels.items():
            near, (folder, name, ending) = parent(label), _parse(written)
            if not name and is_image(stem(label)):  # As in a.jpg.xml.
                _, name, ending = _parse(stem(label))
            inside[label] = folder, name
            folder = folder if folder and self._stated(near, folder) else ''
            other_name = '' if (near, name) in taken else name
            groups[_Group(near, folder, '', True)].append(_Wanted(label, '', fold(stem(label)), other_name, ending))
        images = {each.source: image for group, wanted in groups.items() for each, image in self._find(group, wanted)}
        self._warn_of_two_names(images, inside)
        return images

    def _warn_of_two_names(self, images: dict[str, str], inside: dict[str, tuple[str, str]]) -> None:
        """Where a label's own path and the (folder, name) inside it disagree, and either might be the right one."""
        renamed = {label for label, image in images.items() if fold(stem(label)) != fold(stem(image))}
        named_alike = {parent(label) for label in images.keys() - renamed}
        for label, image in images.items():
            folder, name = inside[label]
            if label in renamed:
                if parent(label) in named_alike and not is_image(stem(label)):
                    message = f'no image has its name, so it is taken to label {image}, which is named inside it'
                    self._ledger.warn('by-name', label, message)
            elif image not in (rivals := self._indexes[parent(image)].get(name, [image])):
                message = f'it is taken to label {image}, whose name it has, though {rivals[0]} is named inside it'
                self._ledger.warn('by-name', label, message)
            elif folder and self._is_another_of_a_series(folder, parent(image), parent(label)):
                message = f'it is taken to label {image}, though it names the folder {folder.strip("/")[:200]!r}'
                self._ledger.warn('by-name', label, message)

    def _is_another_of_a_series(self, written: str, actual: str, near: str) -> bool:
        """As ``cam1`` is for ``cam2``. Labels that lie in the images' place have moved with them."""
        said, place = naming.place(written), self._place(actual)
        return bool(said and place) and place != self._place(near) and naming.are_alternatives(said[-1], place[-1])

    def named(self, paths: Iterable[str], source: str, hint: str = '', near: str = '') -> dict[str, str]:
        """The image for each of the ``paths`` that the file ``source`` holds. They may be mere stems."""
        groups = defaultdict(list)
        for written in dict.fromkeys(paths):
            folder, name, ending = _parse(written)
            decoded = fold(unquote(name)) if '%' in name else ''
            groups[folder].append(_Wanted(source, written, name, decoded, ending))
        return {
            each.written: image
            for folder, wanted in groups.items()
            for each, image in self._find(_Group(near or parent(source), folder, hint, False), wanted)
        }

    def report_borrowed_images(self) -> None:
        """Once all files are read: those whose bare names all lead into the folder of another such file.

        That is how ``val.json`` looks when ``val/`` is gone and ``train/`` has the same names.
        """
        for hint, matched in self._guests:
            each, image = matched[0]
            if all(self._owners.get(other, each.source) != each.source for _, other in matched):
                owner = self._owners[image]
                if naming.are_alternatives(hint, self._place(parent(image))[-1]):
                    self._refuse(
                        each, f'is not in the folder ({image} belongs to {owner}); add it, or remove its labels'
                    )
                else:
                    self._ledger.warn('by-name', each.source, f'its names all lead to the images of {owner}')

    def _note_owners(self, group: _Group, matched: list[tuple[_Wanted, str]]) -> None:
        """For a file that gives its images no folder, so that only its own name says where they belong."""
        owned = [
            (each, image) for each, image in matched if naming.is_named_after(group.hint, self._place(parent(image)))
        ]
        self._owners.update((image, each.source) for each, image in owned)
        if matched and not owned and naming.meaning(group.hint) != 'trainval':
            self._guests.append((group.hint, matched))

    def _place(self, folder: str) -> tuple[str, ...]:
        return naming.place(self._files.relative(folder))

    def _stated(self, near: str, written: str) -> str | None:
        """The folder of images that ``written`` leads to from ``near``."""
        return self._by_folded_path.get(fold(os.path.normpath(os.path.join(near, written))))

    def _with_clue(self, clue: tuple[str, ...] | str) -> Index:
        if clue not in self._joined:
            joined = self._joined[clue] = {}
            for folder in self._by_clue.get(clue, ()):
                for name, images in self._indexes[folder].items():
                    joined.setdefault(name, []).extend(images)
        return self._joined[clue]

    def _at_place(self, place: tuple[str, ...], group: _Group, wanted: list[_Wanted]) -> Index:
        """The best folder of a place. ``labels/`` may hold masks, and the top folder a sample or two."""

        def rank(folder: str) -> tuple[bool, ...]:
            words = set(fold(self._files.relative(folder)).split('/'))
            found = sum(bool(each.candidates(self._indexes[folder])) for each in wanted)
            for_images = bool(words & naming.IMAGE_FOLDERS)
            for_labels = bool(words & naming.LABEL_FOLDERS) and not for_images
            return found > 0, not for_labels, 2 * found > len(wanted), folder == group.near, for_images

        if len(folders := self._by_place.get(place, [])) < 2:
            return self._indexes[folders[0]] if folders else {}
        ranks = {folder: rank(folder) for folder in folders}
        best: Index = defaultdict(list)
        for folder in folders:
            if ranks[folder] == max(ranks.values()):
                for name in {name for each in wanted for name in (each.name, each.other_name)}:
                    best[name] += self._indexes[folder].get(name, [])
        return best

    def _homes(self, group: _Group, wanted: list[_Wanted]) -> Iterator[Index]:
        """Where a group's images may be, the most likely first."""
        for start in (group.near, self._files.root) if group.written else ():
            if stated := self._stated(start, group.written):
                yield self._indexes[stated]
                return
        near, words, hint = self._place(group.near), naming.place(group.written), naming.place(group.hint)
        if group.per_image and near and group.near in self._indexes:
            yield self._at_place(near, group, wanted)
            return
        for cut in range(len(words) + 1):  # The start of a written path is often another machine's.
            for depth in range(len(near), -1, -1):
                for middle in dict.fromkeys((hint, ())):
                    yield self._at_place(near[:depth] + middle + words[cut:], group, wanted)
            if words[cut:]:
                yield self._with_clue(words[cut:])
        split = naming.meaning(group.hint or naming.split_folder(self._files.relative(group.near)))
        clues: list[tuple[str, ...] | str] = [hint, *(near[cut:] for cut in range(len(near))), split]
        for clue in filter(None, clues):
            yield self._with_clue(clue)
        yield self._with_clue(())

    def _trust(self, group: _Group, folder: str) -> str:
        """How well ``folder`` fits what the labels say: ``'firm'``, ``'loose'``, ``'by name'`` or ``'no'``."""
        near, words, actual = self._place(group.near), naming.place(group.written), self._place(folder)
        if group.written and folder in (self._stated(start, group.written) for start in (group.near, self._files.root)):
            return 'firm'
        shared = _shared_start(near, actual)
        said, actual = words or near[shared:], actual[shared:]
        if not said and actual and naming.are_alternatives(group.hint, actual[-1]):
            # People divide the labels of train/ into train.json and val.json, but not batch1/ into batch2.json.
            return 'by name' if naming.meaning(group.hint) else 'no'
        agreed = _shared_start(said[::-1], actual[::-1])
        if agreed == len(said) or 0 < agreed == len(actual):
            return 'firm'
        if not actual or actual == naming.place(group.hint):
            return 'loose'
        stated_here = words and not agreed and not naming.is_foreign(group.written)
        return 'no' if stated_here or naming.are_siblings(said[-agreed - 1], actual[-agreed - 1]) else 'by name'

    def _find(self, group: _Group, wanted: list[_Wanted]) -> list[tuple[_Wanted, str]]:
        homes = (home for home in self._homes(group, wanted) if home and any(each.candidates(home) for each in wanted))
        home = next(homes, {})
        # Where suffixes tell some images from their masks, a label does not settle for another suffix.
        has_twins = any(len(each.candidates(home)) > 1 for each in wanted)
        said = naming.place(group.written) or self._place(group.near)
        trusts: dict[str, str] = {}
        matched, outside = [], []
        for each in wanted:
            found = each.candidates(home)
            if has_twins and each.ending and len(found) <= _MOST_TWINS:
                exact = [image for image in found if suffix(image) == each.ending]
                found = exact if exact or len(found) == 1 else found
            if len(found) > 1:
                self._refuse(each, f'could be {found[0]} or {found[1]}; rename or remove one')
                continue
            if found and (folder := parent(found[0])) not in trusts:
                trusts[folder] = self._trust(group, folder)
            if found and trusts[folder] != 'no':
                if self._claim(group, said, each, found[0], trusts[folder] == 'firm'):
                    matched.append((each, found[0]))
            elif each.written and is_image(path := os.path.join(group.near, each.written)) and os.path.isfile(path):
                outside.append((each, os.path.normpath(path)))
            else:
                self._refuse(each, 'is not in the folder; add it, or remove its labels')
        self._warn_of_guesses(group, matched, trusts)
        if group.hint and not naming.place(group.written):
            self._note_owners(group, matched)
        return matched + outside

    def _warn_of_guesses(self, group: _Group, matched: list[tuple[_Wanted, str]], trusts: dict[str, str]) -> None:
        """Once for each folder, and each other suffix, that nothing but the images' names leads to."""
        guesses: dict[str, tuple[_Wanted, str]] = {}
        for each, image in matched:
            folder = parent(image)
            scattered = len(trusts) > 1 and not group.written and not naming.split_folder(self._files.relative(folder))
            if trusts[folder] == 'by name' or scattered:
                guesses.setdefault(folder, (each, image))
            elif each.written and each.ending not in ('', suffix(image)):
                guesses.setdefault(each.ending, (each, image))
        for each, image in guesses.values():
            what = repr(each.written[:200]) if each.written else 'its image'
            self._ledger.warn('by-name', each.source, f'by the name alone, {what} is taken to be {image}')

    def _claim(self, group: _Group, said: tuple[str, ...], each: _Wanted, image: str, firm: bool) -> bool:
        """Two different folders cannot both be the image's, so the one that fits it less is missing."""
        key = group.per_image, suffix(each.source), image
        other_said, other_firm, other = self._claims.setdefault(key, (said, firm, each))
        if other_said == said or (firm and other_firm) or not (group.per_image or (said and other_said)):
            return True
        loser, winner = (other, each) if firm else (each, other)
        owner = f'{winner.written!r} in {winner.source}' if winner.written else winner.source
        self._refuse(loser, f'is not in the folder ({image} belongs to {owner}); add it, or remove its labels')
        return firm

    def _refuse(self, each: _Wanted, why: str) -> None:
        what = f'it lists {each.written[:200]!r}, which' if each.written else 'its image'
        self._ledger.error('missing-image', each.source, f'{what} {why}')
