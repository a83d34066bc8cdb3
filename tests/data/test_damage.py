"""One file of a sound folder is deleted, renamed, copied or cut. The result is unchanged, or `check` names the file."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmdet_regionlets import UserError, check
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.annotations.files import is_image
from mmdet_regionlets.annotations.images import read_pixels

from .layouts import WITH_SPLITS, WITHOUT_SPLITS

LAYOUTS = WITH_SPLITS | WITHOUT_SPLITS
OBJECTS = {
    split: {f'photo{n}': [('zebra', (n, 1, 30.5, 20)), ('traffic light', (9, n, 50, 33.25))] for n in numbers}
    for split, numbers in (('train', range(10, 14)), ('val', range(14, 16)))
}
NAME_FILES = ('.yaml', '.names', '.labels', '.data', 'classes.txt')


def result(root):
    """What a run would get, whatever the files are called, and all that `check` says about problems."""
    try:
        folder = Folder(root)
    except UserError as error:
        return None, str(error)
    splits = {
        name: sorted(
            (hash(read_pixels(r.image).tobytes()), [(box.name, box.corners) for box in r.boxes]) for r in records
        )
        for name, records in folder.splits.items()
    }
    sound = all(problem.severity == 'warning' for problem in folder.problems)
    return splits if sound else None, '\n'.join(f'{problem.file} {problem.message}' for problem in folder.problems)


def orphans(path, files):
    """The files that lose something when ``path`` is gone."""
    if is_image(str(path)) or path.stem.startswith('photo'):
        holders = [file for file in files if not is_image(str(file)) and path.stem in file.read_text(encoding='utf-8')]
        return [file for file in files if file.stem == path.stem] + holders
    text = path.read_text(encoding='utf-8')
    return [file for file in files if file.stem.startswith('photo') and (file.stem in text or 'photo' not in text)]


def damage(path, files, draw):
    """Returns the kind of damage, and the files of which `check` must name one."""
    kind = draw(st.sampled_from(['delete', 'rename', 'copy', 'cut']))
    if kind == 'cut':
        content = path.read_bytes()
        path.write_bytes(content[: draw(st.integers(0, len(content) - 1))])
        return kind, [path]
    left_alone = orphans(path, files)
    if kind == 'delete':
        path.unlink()
        return kind, [path, *left_alone]
    targets = [path.with_stem(f'{path.stem} copy'), path.with_stem('aaa'), path.with_name(f'{path.name}.bak')]
    targets += [folder / path.name for folder in sorted({path.parent / 'old', *(file.parent for file in files)})]
    target = draw(st.sampled_from([target for target in targets if not target.exists()]))
    target.parent.mkdir(exist_ok=True)
    (shutil.copy if kind == 'copy' else shutil.move)(path, target)
    return kind, [target] if kind == 'copy' else [target, path, *left_alone]


def is_named(file, root, said):
    """By its path, or as the file that lists it writes it."""
    return str(file.relative_to(root)) in said or f"{file.name}'" in said


def is_still_well_formed(path):
    """Lines of text have no closing mark. Cut after a whole row, the file is one that a tool could have written."""
    is_rows = path.suffix == '.csv' or (path.suffix == '.txt' and path.stem.startswith('photo'))
    return is_rows and path.read_bytes()[-1:] in (b'', b'\n')


@pytest.mark.parametrize('layout', LAYOUTS)
def test_l4_damage_changes_nothing_or_is_named(layout, tmp_path):
    LAYOUTS[layout](tmp_path / 'sound', OBJECTS)
    before, _ = result(tmp_path / 'sound')
    assert sum(map(len, before.values())) == 6

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(st.data())
    def trial(data):
        with tempfile.TemporaryDirectory(dir=tmp_path) as scratch:
            root = Path(shutil.copytree(tmp_path / 'sound', Path(scratch, 'set')))
            files = sorted(path for path in root.rglob('*') if path.is_file())
            kind_of_file = data.draw(
                st.sampled_from(sorted({(str(p.parent)[len(scratch) :], p.suffix) for p in files}))
            )
            path = data.draw(
                st.sampled_from([p for p in files if (str(p.parent)[len(scratch) :], p.suffix) == kind_of_file])
            )
            kind, suspects = damage(path, files, data.draw)
            after, said = result(root)
            if after == before or any(is_named(file, root, said) for file in suspects):
                return
            assert kind == 'cut', (kind, suspects, said)
            if path.name.endswith(NAME_FILES):  # Half a name is a name, so all that `check` can do is show its source.
                assert after is not None and str(path) in check(root)['governing_files'], (path, said)
            else:
                assert is_still_well_formed(path), (path, said)

    trial()
