"""tools/install.py against a mock of pip and of the machine."""

import re
import shutil
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from tools import install

PROJECT = install.ROOT
PINS = dict(re.findall(r"^(\S+)==(\S+)", (PROJECT / "requirements.txt").read_text(), re.MULTILINE))
TORCH, INDEX = PINS["torch"], "mock-index"


class Machine:
    """Answers for the programs that the script runs, and notes what they install."""

    def __init__(self, venv):
        self.venv, self.python, self.torch, self.gpu, self.cpu_builds, self.failing = venv, "", "", False, [INDEX], ""
        self.done = []

    def source(self, command):
        return INDEX if INDEX in command else "pip's own"

    def output_of(self, *command):
        if "index" in command:
            return f"{TORCH}+cpu, {TORCH}" if self.source(command) in self.cpu_builds else TORCH
        answers = {install.IDENTITY: self.python, install.TORCH_VERSION: self.torch}
        return answers.get(command[-1], "GPU 0: NVIDIA" * self.gpu)

    def succeeds(self, *command):
        if self.failing in command:
            return False
        if "venv" in command:
            shutil.rmtree(self.venv, ignore_errors=True)
            self.venv.mkdir()
            (self.venv / "pyvenv.cfg").touch()
            self.python, self.torch = f"{Path(sys.base_prefix).resolve()} 3 {sys.version_info[1]}", ""
            self.done.append("venv")
        elif "--no-deps" in command:
            self.torch = command[command.index("--no-deps") + 1].split("=")[-1]
            self.done.append(f"{'cpu' if '+cpu' in self.torch else 'cuda'} from {self.source(command)}")
        else:
            self.done.append(command[-1])
        return True

    def run(self, *arguments):
        self.done = []
        install.main(list(arguments))
        return self.done


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in "requirements.txt", "pyproject.toml":
        shutil.copy(PROJECT / name, tmp_path)
    mock = Machine(tmp_path / ".venv")
    for name, value in {"ROOT": tmp_path, "output_of": mock.output_of, "succeeds": mock.succeeds}.items():
        monkeypatch.setattr(install, name, value)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("BSNN_TORCH_INDEX", INDEX)
    return mock


@pytest.mark.parametrize(
    ("facts", "torch"),
    [
        ({}, f"cpu from {INDEX}"),
        ({"cpu_builds": ["pip's own", INDEX]}, "cpu from pip's own"),
        ({"cpu_builds": []}, "cuda from pip's own"),
        ({"failing": INDEX}, "cuda from pip's own"),
        ({"gpu": True}, "cuda from pip's own"),
    ],
)
def test_the_build_of_torch_suits_the_machine(facts, torch, machine):
    vars(machine).update(facts)
    assert machine.run() == ["venv", torch, ".[bench,test]"]


def test_a_chosen_build_stays_and_is_never_swapped_for_another(machine):
    machine.run()
    assert machine.run("--torch", "cuda") == ["cuda from pip's own", ".[bench,test]"]
    assert machine.run("--lab") == [".[bench,lab,test]"]
    machine.cpu_builds = []
    with pytest.raises(SystemExit, match="could be had neither"):
        machine.run("--torch", "cpu")


def test_work_is_repeated_only_after_a_change_or_a_failure(machine, tmp_path):
    machine.failing = "--editable"
    with pytest.raises(SystemExit, match="could not be installed"):
        machine.run("--lab")
    machine.failing = ""
    assert machine.run("--lab") == [".[bench,lab,test]"]
    assert machine.run() == []
    with (tmp_path / "requirements.txt").open("a") as pins:
        pins.write("more==1\n")
    assert machine.run() == [".[bench,lab,test]"]
    machine.python = "/another/python 3 12"
    assert machine.run() == ["venv", f"cpu from {INDEX}", ".[bench,test]"]


def test_an_old_python_or_a_foreign_folder_is_refused_before_anything_is_touched(machine, monkeypatch):
    (machine.venv / "notes").mkdir(parents=True)
    with pytest.raises(SystemExit, match="no virtual environment"):
        machine.run()
    monkeypatch.setattr(install, "OLDEST", (3, 99))
    with pytest.raises(SystemExit, match=r"needs Python 3\.99 or later, but .* is 3\.\d+"):
        machine.run()
    assert (machine.venv / "notes").exists()


def test_the_pins_suit_the_oldest_python():
    pinned = [package for package in distributions() if PINS.get(package.name) == package.version]
    oldest = "{}.{}.0".format(*install.OLDEST)
    assert [each.name for each in pinned if oldest not in SpecifierSet(each.metadata.get("Requires-Python", ""))] == []


def test_every_dependency_is_pinned_and_those_that_link_to_libraries_come_from_conda():
    needed = map(Requirement, tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"])
    pins = {canonicalize_name(name): version for name, version in PINS.items()}
    assert [each.name for each in needed if not each.specifier.contains(pins.get(each.name, "0"))] == []
    conda = yaml.safe_load((PROJECT / "environment.yml").read_text())["dependencies"][:-1]
    assert {"pillow", "pillow-heif", "imagecodecs", "pypdfium2"} <= {Requirement(line).name for line in conda[1:]}
