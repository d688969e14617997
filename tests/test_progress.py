"""Progress bars in a notebook's kernel. tests/browser looks at them in JupyterLab."""

import sys
from types import SimpleNamespace

import IPython.display

from bsnn_lib.progress import progress


def test_a_cell_s_bars_share_one_output_and_leave_it_empty(monkeypatch, capsys):
    shell, outputs = SimpleNamespace(kernel=None, execution_count=0), []

    def display(shown, **_):
        outputs.append(history := [shown])
        return SimpleNamespace(update=lambda shown, raw: history.append(shown))

    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: shell)
    monkeypatch.setattr(IPython.display, "display", display)
    for shell.execution_count in 1, 1, 2:
        assert list(progress(range(3), "counting", delay=0)) == [0, 1, 2]
    assert [(history[0]["text/plain"][:8], history[-1]) for history in outputs] == [("counting", {})] * 2
    assert capsys.readouterr().err == ""
