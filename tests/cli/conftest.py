import json
import signal
import sys

import pytest

from l3.cli.main import main
from l3.core.signals import STOPPING


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Calls a command in this process, from `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    handlers = {number: signal.getsignal(number) for number in STOPPING}

    def call(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["l3", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        assert exit.value.code == code, err
        if code:
            assert out == ""
            return err
        return json.loads(out) if "--json" in arguments else out

    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)
