"""Run a command in the project's virtual environment, creating the environment if necessary.

    python run.py omnipulse rank data/drum_snare_hard.flac data/
    python run.py pytest -n logical

Only Python is required. The environment is .venv, next to this file; delete it to reinstall.
"""

# This file uses no recent syntax, so that an old interpreter reaches the version check.
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

MIN_PYTHON_VERSION = (3, 15)
PROJECT_DIRECTORY = Path(__file__).resolve().parent
VENV_DIRECTORY = PROJECT_DIRECTORY / ".venv"
SCRIPTS_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")
STAMP_PATH = VENV_DIRECTORY / "installed.txt"  # Written last: an interrupted install is repeated.
EXTRAS = ("", "web", "dev")  # Each includes the previous ones.


def select_extra(command):
    """Return the smallest of `EXTRAS` that `command` requires."""
    if command[0] != "omnipulse" or "--scheduler" in command:
        return "dev"
    return "web" if command[1:2] == ["serve"] else ""


def install_project(extra):
    """Install the project with `extra` in .venv, unless it is already installed."""
    # An environment is invalid after a move, or a change of interpreter or requirements.
    requirements = (PROJECT_DIRECTORY / "pyproject.toml").read_bytes()
    state = bytes(PROJECT_DIRECTORY) + sys.version.encode() + requirements
    digest = hashlib.sha256(state).hexdigest()
    stamp = STAMP_PATH.read_text() if STAMP_PATH.exists() else ""
    installed_digest, _, installed_extra = stamp.partition(" ")
    is_valid = installed_digest == digest and shutil.which("python", path=SCRIPTS_DIRECTORY)
    if is_valid and installed_extra in EXTRAS[EXTRAS.index(extra) :]:
        return
    print(f"Installing into {VENV_DIRECTORY}, which takes a minute or two.", file=sys.stderr)
    venv.create(VENV_DIRECTORY, clear=not is_valid, symlinks=os.name != "nt", with_pip=True)
    STAMP_PATH.unlink(missing_ok=True)
    pip_install = [SCRIPTS_DIRECTORY / "python", "-m", "pip", "install"]
    options = ["--quiet", "--disable-pip-version-check", "--prefer-binary", "--editable"]
    target = f".[{extra}]" if extra else "."
    if subprocess.call([*pip_install, *options, target], cwd=PROJECT_DIRECTORY, stdout=sys.stderr):
        sys.exit("error: pip install failed; run the same command to retry")
    STAMP_PATH.write_text(f"{digest} {extra}")


def run_command(command):
    """Run `command` with the environment's scripts on the path, and exit with its status."""
    if sys.version_info < MIN_PYTHON_VERSION:
        required = ".".join(map(str, MIN_PYTHON_VERSION))
        sys.exit(
            f"error: OmniPulse requires Python {required} or later, "
            f"but {sys.executable} is Python {sys.version.split()[0]}"
        )
    if not command:
        sys.exit(__doc__)
    install_project(select_extra(command))
    os.environ["PATH"] = f"{SCRIPTS_DIRECTORY}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    program = shutil.which(command[0]) or sys.exit(f"error: {command[0]}: command not found")
    if os.name != "nt":
        os.execv(program, [program, *command[1:]])
    signal.signal(signal.SIGINT, lambda *_: None)  # The child process handles Ctrl-C.
    sys.exit(subprocess.call([program, *command[1:]]))


if __name__ == "__main__":
    try:
        run_command(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
