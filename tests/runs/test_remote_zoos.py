"""Zoos on the Hub and on other servers, all served from this machine."""

import hashlib
import time
from pathlib import Path

import mmdet
import pytest
from huggingface_hub import constants

from mmdet_regionlets import UserError, list_zoo
from mmdet_regionlets.zoo.weights import find_weights

from ..hub_server import own_hub
from ..servers import Quiet, serving

COMMIT, CONTENT = 'c' * 40, bytes(range(256)) * 40
INDEX = f'Models: [{{Name: pets, Config: p.py, Weights: my pets.pth, SHA256: {hashlib.sha256(CONTENT).hexdigest()}}}]'


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
    for folder in (tmp_path / 'hub/me/zoo' / COMMIT, tmp_path / 'site'):
        folder.mkdir(parents=True)
        (folder / 'model-index.yml').write_text(INDEX)
        (folder / 'my pets.pth').write_bytes(CONTENT)
    with own_hub(tmp_path / 'hub', tmp_path / 'hub-cache', COMMIT) as hub:
        yield hub


@pytest.mark.parametrize(
    'zoo',
    ['hf://me/zoo', f'hf://me/zoo@{COMMIT}', '{url}/me/zoo', '{url}/me/zoo/resolve/main', '{url}/me/zoo/tree/main/'],
)
def test_e7_a_private_zoo_gets_the_token_and_then_works_offline(zoo, hub, monkeypatch):
    zoo, hub.token = zoo.format(url=hub.url), 'another'
    with pytest.raises(UserError, match='HF_TOKEN'):
        find_weights('pets', zoo)
    monkeypatch.setenv('HF_TOKEN', 'another')
    assert find_weights('pets', zoo).read_bytes() == CONTENT
    monkeypatch.setattr(constants, 'HF_HUB_OFFLINE', True)
    hub.requests.clear()
    assert find_weights('pets', zoo).read_bytes() == CONTENT and not hub.requests


def test_e7_a_cut_download_from_the_hub_is_one_line_and_a_damaged_copy_is_fetched_again(hub, monkeypatch):
    monkeypatch.setattr(time, 'sleep', lambda _: None)
    hub.cuts = '.pth'
    with pytest.raises(UserError, match='cannot get .*pets.pth .*try again'):
        find_weights('pets', 'hf://me/zoo')
    hub.cuts = None
    find_weights('pets', 'hf://me/zoo').write_bytes(b'damaged')
    assert find_weights('pets', 'hf://me/zoo').read_bytes() == CONTENT


@pytest.mark.parametrize(
    ('zoo', 'cause'), [('hf://me/zoo@v2', 'revision'), ('hf://me/zoo/inner', 'no such file'), ('hf://me', 'OWNER/NAME')]
)
def test_e7_a_wrong_address_is_named(zoo, cause):
    with pytest.raises(UserError, match=cause):
        list_zoo(zoo)


def test_e7_another_server_gets_no_token_and_its_zoo_works_offline():
    headers = []

    class Watching(Quiet):
        def do_GET(self):
            headers.extend(self.headers.values())
            super().do_GET()

    with serving('site', Watching) as url:
        find_weights('pets', url)
    assert find_weights('pets', url).read_bytes() == CONTENT
    assert headers and not any('hf_' in value for value in headers)


def test_e7_an_entry_of_mmdetections_kind_is_fetched_whole_or_not_at_all():
    class Cutting(Quiet):
        cuts = True

        def copyfile(self, source, target):
            target.write(source.read(100 if self.cuts else None))

    with serving('site', Cutting) as url:
        Path('model-index.yml').write_text(f'Models: [{{Name: pets, Config: p.py, Weights: "{url}/my%20pets.pth"}}]')
        with pytest.raises(UserError, match='cut short'):
            find_weights('pets', '.')
        Cutting.cuts = False
        assert find_weights('pets', '.').read_bytes() == CONTENT


def test_mmdetections_own_index_is_readable():
    entries = {entry['name']: entry for entry in list_zoo(Path(mmdet.__file__).parent / '.mim')}
    assert entries['faster-rcnn_r50_fpn_1x_coco']['weights'].endswith('_20200130-047c8118.pth')
