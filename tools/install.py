"""Set up .venv with the pinned versions. It needs only Python, on any system: see docs/setup.md."""

# An old Python must get as far as the check of its version, so this file uses no syntax newer than 3.6's.
import argparse
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OLDEST = (3, 11)
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# Without pip, an environment is half made, or the system's Python was upgraded under it.
IDENTITY = "import os, pip, sys; print(os.path.realpath(sys.base_prefix), *sys.version_info[:2])"
TORCH_VERSION = "from importlib.metadata import version; print(version('torch'))"


def output_of(*command: "str | Path") -> str:
    """What a command prints, or nothing if it fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def succeeds(*command: "str | Path") -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def environment(venv: Path) -> Path:
    """The interpreter in `venv`, which is made afresh unless it stands on the Python that runs this."""
    python = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if output_of(python, "-c", IDENTITY) == "{} {} {}".format(Path(sys.base_prefix).resolve(), *sys.version_info[:2]):
        return python
    if importlib.util.find_spec("ensurepip") is None:
        sys.exit(f"{sys.executable} cannot make environments. On Debian or Ubuntu: sudo apt install python3-venv")
    if any(venv.glob("*")) and not (venv / "pyvenv.cfg").exists():
        sys.exit(f"{venv} is no virtual environment: move it away")
    print(f"Making {venv} afresh with Python {sys.version.split()[0]}", flush=True)
    # This script may itself run in the environment that it clears.
    if not succeeds(os.path.realpath(getattr(sys, "_base_executable", sys.executable)), "-m", "venv", "--clear", venv):
        sys.exit(f"{venv} could not be made")
    return python


def install_torch(python: Path, version: str, build: str) -> None:
    """On Linux, PyPI has only the CUDA build. Get the small one where there is no NVIDIA GPU, if it can be had."""
    pip, cpu = (python, "-m", "pip"), f"{version}+cpu"
    installed = output_of(python, "-c", TORCH_VERSION)
    if build == "auto" and installed.partition("+")[0] == version:
        return
    if build == "cpu" and installed == cpu:
        return
    if build == "cpu" or (build == "auto" and not output_of("nvidia-smi", "--list-gpus").startswith("GPU")):
        index = os.environ.get("BSNN_TORCH_INDEX") or CPU_INDEX
        print("Looking for the CPU build of PyTorch", flush=True)
        for source in (), ("--index-url", index):  # pip's own sources come first.
            offered = output_of(*pip, "index", "versions", "torch", "--retries", "1", "--timeout", "10", *source)
            if cpu in offered and succeeds(*pip, "install", "--no-deps", f"torch=={cpu}", *source):
                return
        if build == "cpu":
            sys.exit(f"torch {cpu} could be had neither from pip's sources nor from {index}")
        print(f"It could not be had from {index}. The CUDA build runs on a CPU too.")
    print("Installing the CUDA build of PyTorch: about 3 GB with its libraries", flush=True)
    if not succeeds(*pip, "install", "--no-deps", f"torch==={version}"):
        sys.exit("PyTorch could not be installed: see pip's message above")


def main(arguments: "list[str] | None" = None) -> None:
    if sys.version_info < OLDEST:
        found = sorted(filter(shutil.which, (f"python3.{minor}" for minor in range(OLDEST[1], 20))))
        sys.exit(
            "This needs Python {}.{} or later, but {} is {}.{}. ".format(*OLDEST, sys.executable, *sys.version_info[:2])
            + ("Try" if found else "Install one, and then try")
            + f": make setup PYTHON={found[0] if found else 'python3.11'}"
        )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lab", action="store_true", help="add JupyterLab")
    parser.add_argument("--torch", choices=["auto", "cpu", "cuda"], default="auto", help="PyTorch's build, on Linux")
    options = parser.parse_args(arguments)

    python, stamp = environment(ROOT / ".venv"), ROOT / ".venv" / "installed"
    pins = (ROOT / "requirements.txt").read_text("utf-8")
    digest = hashlib.sha256(f"{ROOT}{pins}".encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    done = set(stamp.read_text().split()) if stamp.exists() else set()
    extras = {"test", "bench"} | ({"lab"} if options.lab or "lab" in done else set())
    if done >= extras | {digest} and (options.torch == "auto" or options.torch in done):
        return
    stamp.write_text(" ".join(extras))
    if sys.platform == "linux":
        install_torch(python, re.findall(r"^torch==(\S+)", pins, re.MULTILINE)[0], options.torch)
    package = f".[{','.join(sorted(extras))}]"
    if not succeeds(python, "-m", "pip", "install", "--constraint", "requirements.txt", "--editable", package):
        sys.exit("The packages could not be installed: see pip's message above. Running this again resumes.")
    stamp.write_text(" ".join([*extras, digest, options.torch]))


if __name__ == "__main__":
    main()
