"""Tells by its content what each file of a folder is, and hands it to the reader of its format."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lxml import etree

from . import coco, cvat, governing, labelme, split_lists, table, voc, yolo, yolo_sets
from .class_names import NameFiles, Names, is_names_file, listed_names
from .files import (
    MAX_JSON_BYTES,
    Files,
    fold,
    is_image,
    parent,
    read_bytes,
    read_lines,
    read_names,
    read_text,
    stem,
    suffix,
)
from .ledger import FORMATS, Ledger, explain
from .matching import Finder
from .naming import meaning
from .records import BadFile, Part, Record

WHOLE_SET_SUFFIXES = ('.json', '.xml', '.csv', '.tsv')
_TEXT_SUFFIXES = ('.txt', '.names', '.labels')
_READ_SUFFIXES = (*WHOLE_SET_SUFFIXES, *_TEXT_SUFFIXES, *governing.SUFFIXES)
_OTHER_LABEL_SUFFIXES = ('.xls', '.xlsx', '.ods', '.jsonl', '.ndjson', '.geojson', '.mat', '.parquet', '.tfrecord')
_NOTES = re.compile(r'(readme(\.\w+)?|licen[cs]e|requirements|labelmap)\.txt|notes\.json|dataset_meta\.json')
_LABELS_IN_NAME = re.compile(r'annot|label|instances|coco|^result$|^data(set)?$|^obj$')
_LABELS_IN_CONTENT = re.compile(rb'"(images|annotations|categories|licenses|shapes)"|<annotation|names:|xmin')
_UNKNOWN = f'it is in none of the formats that can be read ({FORMATS})'
_XML = etree.XMLParser(resolve_entities='internal', no_network=True, remove_comments=True, remove_pis=True)


def holds_notes(name: str) -> bool:
    """Whether a file of this name is passed over, whatever is in it."""
    return _NOTES.fullmatch(fold(name)) is not None


def _parse_json(path: str) -> Any:
    try:
        return json.loads(read_bytes(path, MAX_JSON_BYTES))
    except UnicodeDecodeError:
        raise
    except ValueError as error:
        raise BadFile(f'it is not valid JSON ({error})') from error
    except RecursionError as error:
        raise BadFile('it is nested too deeply to hold labels') from error


def _parse_xml(path: str) -> Any:
    try:
        return etree.fromstring(read_bytes(path).lstrip(b' \t\r\n'), _XML)
    except etree.XMLSyntaxError as error:
        raise BadFile(f'it is not valid XML ({error.msg})') from error


@contextmanager
def _laid_out_as(name: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise BadFile(f'the key {error} is missing, which {name} needs') from error
    except (TypeError, AttributeError) as error:
        raise BadFile(f'it is not laid out as {name} ({error})') from error


class Survey:
    """Reads every label file of a folder, or only what the ``given`` file governs.

    Attributes:
        label_files: All files that the ledger must account for, besides the images.
        records: As the files have them, not yet cleaned. An image may have several.
        parts: The splits that governing files or lists state.
        governed: Whether governing files state them, so that nothing else does.
    """

    def __init__(self, files: Files, given: str | None, ledger: Ledger) -> None:
        self._files, self._given, self._ledger = files, given, ledger
        self.records: list[Record] = []
        self.parts: list[Part] = []
        self._unmatched: dict[str, list[tuple[Record, str]]] = {'VOC': [], 'labelme': []}
        self._names: list[Names] = []
        self._named_folders: set[str] = set()  # Folders whose list of class names a governing file chooses.
        self._broken: list[tuple[str, str]] = []
        governors = self._read_governors()
        self._finder = Finder(files, ledger)
        self.label_files = [path for paths in files.by_suffix.values() for path in paths if _may_hold_labels(path)]
        for path in self._to_read(WHOLE_SET_SUFFIXES):
            try:
                {'.json': self._read_json, '.xml': self._read_xml}.get(suffix(path), self._read_table)(path)
            except (BadFile, UnicodeDecodeError, OSError) as error:
                self._broken.append((path, explain(error)))
        for pairs in self._unmatched.values():
            if given and pairs:
                ledger.error('bad-file', given, 'it labels only one image; give the folder as the data')
                break
            images = self._finder.beside({record.source: written for record, written in pairs})
            for record, _ in pairs:
                if image := images.get(record.source):
                    record.image = image
                    self.records.append(record)
        self.governed = self._read_texts(governors)
        self._finder.report_borrowed_images()
        self._account_for_the_rest()

    def _is_ruled_out(self, path: str) -> bool:
        """A given file is the only one that counts, with the text files that it governs."""
        if self._given is None or path == self._given:
            return False
        return suffix(path) not in _TEXT_SUFFIXES or suffix(self._given) not in governing.SUFFIXES

    def _to_read(self, suffixes: tuple[str, ...]) -> Iterator[str]:
        for path in [path for ending in suffixes for path in self._files.by_suffix[ending]]:
            name = fold(os.path.basename(path))
            if path == self._given:
                yield path
            elif self._is_ruled_out(path):
                continue
            elif name == 'predictions.json':
                self._ledger.pass_over(path, 'it is a result of predict')
            elif coco.OTHER_TASKS.fullmatch(name):
                self._ledger.pass_over(path, "it is for another of COCO's tasks")
            elif holds_notes(name):
                self._ledger.pass_over(path, 'it holds notes, not labels')
            else:
                yield path

    def _read_governors(self) -> list[governing.Governor]:
        governors = []
        for path in self._to_read(governing.SUFFIXES):
            try:
                governor = governing.read(path, path == self._given)
            except (BadFile, UnicodeDecodeError, OSError) as error:
                self._broken.append((path, explain(error)))
                continue
            if governor is None:
                self._ledger.set_aside('ignored', path, 'it states neither class names nor splits')
            elif governor.states_splits or (governor.faults and not governor.names):
                yolo_sets.include_stated(governor, self._files, self._ledger)
                governors.append(governor)
            else:
                self._ledger.used.update([path] if governor.is_darknet else [])
                if governor.names:
                    self._names.append(Names(governor.names_file or path, governor.names, governor.pose_values))
                    self._named_folders.add(parent(governor.names_file) if governor.names_file else '')
        return governors

    def _read_json(self, path: str) -> None:
        content = _parse_json(path)
        keys = content.keys() if isinstance(content, dict) else set()
        if 'shapes' in keys:
            with _laid_out_as('labelme JSON'):
                self._unmatched['labelme'].append(labelme.read(path, content, self._ledger))
        elif 'annotations' in keys and ('images' in keys or 'categories' in keys):
            with _laid_out_as('COCO JSON'):
                self.records += (records := coco.read(path, content, self._finder))
            if records and not content['annotations'] and meaning(stem(path)) != 'test':
                self._ledger.warn('no-labels', path, 'it has no annotations, so its images count as without objects')
        elif 'images' in keys:
            self._ledger.set_aside('ignored', path, 'it lacks the "annotations" of COCO JSON')
        else:
            self._ledger.set_aside('unknown-format', path, _UNKNOWN)

    def _read_xml(self, path: str) -> None:
        root = _parse_xml(path)
        if (tag := voc.plain_tag(root.tag)) == 'annotation':
            self._unmatched['VOC'].append(voc.read(path, root))
        elif tag == 'annotations' and (root.find('image') is not None or root.find('track') is not None):
            self.records += cvat.read(path, root, self._finder, self._ledger)
        else:
            self._ledger.set_aside('unknown-format', path, _UNKNOWN)

    def _read_table(self, path: str) -> None:
        text = read_text(path, MAX_JSON_BYTES)
        if header := table.find_header(text):
            self.records += table.read(path, text, header, self._finder, self._ledger)
        else:
            self._ledger.set_aside('unknown-format', path, _UNKNOWN)

    def _sort_texts(self) -> tuple[dict[str, str], dict[str, list[str]]]:
        """(YOLO labels, lists of images). Lists of names go to ``self._names``."""
        labels, lists, names, unclear = {}, {}, {}, {}
        for path in self._to_read(_TEXT_SUFFIXES):
            try:
                text = read_text(path)
                if yolo.looks_like_labels(text):
                    labels[path] = text
                elif is_names_file(path) and not self._finder.has_image_at(path):
                    if parent(path) in self._named_folders or (self._given and self._named_folders):
                        self._ledger.pass_over(path, 'the governing file does not point to it')
                    else:
                        names[path] = read_names(path)
                elif split_lists.image_sets_top(path):
                    if split_lists.is_for_another_task(path, lines := read_lines(path)):
                        self._ledger.pass_over(path, "it is a list for another of VOC's tasks")
                    else:
                        lists[path] = lines
                elif text.strip() and self._is_list(path, lines := read_lines(path)):
                    lists[path] = lines
                else:
                    unclear[path] = text
            except (BadFile, UnicodeDecodeError, OSError) as error:
                self._broken.append((path, explain(error)))
        # Empty and damaged label files do not look like labels. They are recognised by an image of the same
        # name, and by the other label files in their folder.
        folders = set(map(parent, labels))
        for path, text in unclear.items():
            among_labels, start = parent(path) in folders, text.lstrip()[:1]
            likely = among_labels or not start or (start.isdigit() and not self.records)
            if (likely and self._finder.has_namesake(path)) or (among_labels and not start):
                labels[path] = text
            else:
                self._ledger.set_aside('unknown-format', path, _UNKNOWN if text.strip() else 'it is empty')
        self._names += [listed_names(path, lines, labels) for path, lines in names.items()]
        return labels, lists

    def _is_list(self, path: str, lines: list[str]) -> bool:
        if is_image(lines[0].strip('"')):
            return True
        return bool(meaning(stem(path))) and any(self._finder.has_namesake(f'{line}.') for line in lines[:10])

    def _read_texts(self, governors: list[governing.Governor]) -> bool:
        """Returns whether governing files state the splits."""
        labels, lists = self._sort_texts()
        in_force = governors if self._given else [governor for governor in governors if governor.entries] or governors
        if self.records and not labels:
            in_force = [governor for governor in in_force if governor.entries and not governor.faults]
        for governor in governors:
            if governor not in in_force:
                self._ledger.set_aside('ignored', governor.path, 'its paths lead to no YOLO labels here')
        governed = yolo_sets.govern(in_force, self._files, self._finder, self._ledger)
        name_files = NameFiles(self._names, self._ledger)
        self.records += yolo_sets.read(labels, governed, name_files, bool(self._given), self._finder, self._ledger)
        if governed.parts:
            self.parts = governed.parts
            for path in lists.keys() - self._ledger.used:
                self._ledger.pass_over(path, 'the governing file does not point to it')
        else:
            darknet = bool(labels and self._files.by_suffix['.names'])
            self.parts = split_lists.read(lists, darknet, self._finder, self._ledger)
        for names in self._names:
            self._ledger.pass_over(names.source, 'no label takes its class names from it')
        return bool(governed.parts)

    def _seems_meant(self, path: str) -> bool:
        """Whether a file that cannot be read was meant to hold labels, so that going on would lose some."""
        name = fold(stem(path))
        if path == self._given or meaning(name) or _LABELS_IN_NAME.search(name) or is_names_file(path):
            return True
        if self._finder.has_namesake(path) or not self.records:
            return True
        try:
            with open(path, 'rb') as file:
                start = file.read(1 << 20)
        except OSError:
            return True
        is_stump = len(start) < 100 and suffix(path) != '.txt'  # Too short to show whether it held labels.
        return is_stump or _LABELS_IN_CONTENT.search(start) is not None

    def _account_for_the_rest(self) -> None:
        for path, why in self._broken:
            if self._seems_meant(path):
                self._ledger.error('bad-file', path, why)
            else:
                self._ledger.set_aside('ignored', path, why)
        for path in self._files.results:
            if is_image(path) or _may_hold_labels(path):
                self._ledger.pass_over(path, "it is a result of one of Ultralytics' runs")
        for path in self.label_files:
            if self._is_ruled_out(path):
                self._ledger.pass_over(path, f'{self._given} was given as the data')
            elif suffix(path) in _OTHER_LABEL_SUFFIXES:
                self._ledger.set_aside('unknown-format', path, _UNKNOWN)
            elif suffix(path) not in _READ_SUFFIXES:
                self._ledger.set_aside('ignored', path, f'its name ends in {suffix(path)}')


def _may_hold_labels(path: str) -> bool:
    """Also true of a file that was put out of use by a second suffix, such as ``a.txt.bak``."""
    if (ending := suffix(path)) in _READ_SUFFIXES or ending in _OTHER_LABEL_SUFFIXES:
        return True
    return suffix(stem(path)) in _READ_SUFFIXES or is_image(stem(path))
