import shlex

import pytest

from rayrag.cli import commands
from tests.harness import rayrag

NAMES = [name for name, value in vars(commands).items() if getattr(value, "__module__", "") == commands.__name__]


@pytest.mark.parametrize("name", ["", "paraphrase", *(name for name in NAMES if not name.startswith("_"))])
def test_each_help_has_an_example_that_parses(name, capsys, monkeypatch):
    words = name.replace("_", " ").split()
    with pytest.raises(SystemExit):
        rayrag(*words, "--help")
    program, *example = shlex.split(capsys.readouterr().out.partition("example:")[2])
    called = []
    for command in NAMES:

        def note(*_, command=command):
            called.append(command)

        note.__name__ = command
        monkeypatch.setattr(commands, command, note)
    assert program == "rayrag" and rayrag(*example) == 0
    assert called[0].startswith(name)


def test_a_mistyped_command_gets_a_suggestion(capsys):
    assert rayrag("evalute") == 2
    assert "maybe you meant 'evaluate'" in capsys.readouterr().err
