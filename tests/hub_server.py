"""A stand-in for the Hugging Face Hub on this machine. It serves the files in ``FOLDER/OWNER/NAME/COMMIT``."""

import contextlib
import hashlib
import re
import socket
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from huggingface_hub import constants

from .servers import Quiet, serving


def _handler(hub):
    class Handler(Quiet):
        def do_HEAD(self):
            self.answer()

        def do_GET(self):
            content = self.answer()
            self.wfile.write(content[: len(content) // 2] if hub.cuts and hub.cuts in self.path else content)

        def answer(self):
            hub.requests.append(self.path)
            if not (parts := re.fullmatch(r'/([^/]+/[^/]+)/resolve/([^/]+)/(.+)', unquote(self.path))):
                return self.reply(404)
            repository, commit = hub.folder / parts[1], hub.main if parts[2] == 'main' else parts[2]
            if not repository.is_dir() or (hub.token and self.headers['Authorization'] != f'Bearer {hub.token}'):
                return self.reply(401, {'X-Error-Code': 'RepoNotFound'})
            if not (repository / commit).is_dir():
                return self.reply(404, {'X-Error-Code': 'RevisionNotFound'})
            if not (file := repository / commit / parts[3]).is_file():
                return self.reply(404, {'X-Error-Code': 'EntryNotFound', 'X-Repo-Commit': commit})
            content = file.read_bytes()
            return self.reply(200, {'X-Repo-Commit': commit, 'ETag': hashlib.sha256(content).hexdigest()}, content)

        def reply(self, status, headers=None, content=b''):
            self.send_response(status)
            for key, value in {**(headers or {}), 'Content-Length': len(content)}.items():
                self.send_header(key, str(value))
            self.end_headers()
            return content

    return Handler


@contextlib.contextmanager
def own_hub(folder, cache, main):
    """Within, ``huggingface_hub`` knows only this server and ``cache``, and no other host can be looked up.

    On the result, ``main`` is the newest commit, ``token`` makes all private, and ``cuts`` halves the files whose path
    holds that text. ``requests`` lists what was asked for.
    """
    hub = SimpleNamespace(folder=Path(folder), main=main, token=None, cuts=None, requests=[])
    look_up = socket.getaddrinfo

    def on_this_machine(host, *args, **kwargs):
        assert host == '127.0.0.1', f'the test would reach {host}'
        return look_up(host, *args, **kwargs)

    with serving(folder, _handler(hub)) as hub.url, pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, 'getaddrinfo', on_this_machine)
        patch.setattr(constants, 'ENDPOINT', hub.url)
        patch.setattr(constants, 'HUGGINGFACE_CO_URL_TEMPLATE', hub.url + '/{repo_id}/resolve/{revision}/{filename}')
        patch.setattr(constants, 'HF_HUB_CACHE', str(cache))
        patch.setattr(constants, 'HF_HUB_OFFLINE', False)
        patch.setattr(constants, 'HF_HUB_DISABLE_TELEMETRY', True)
        patch.setenv('HF_TOKEN', 'hf_of_this_test')
        yield hub
