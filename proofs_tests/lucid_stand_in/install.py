"""Makes an environment in which Lucid's own Python code runs on the stand-in engine.

    python proofs_tests/lucid_stand_in/install.py .venv/lucid
    nnspec check lucid --python .venv/lucid/bin/python

Lucid needs Python 3.14: `python3.14` from PATH, or else one that micromamba fetches.
"""

import shutil
import subprocess
import sys
from pathlib import Path

LUCID = "lucid-dl==3.16.0"
ITS_PLATFORM = "macosx_26_0_arm64"


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def make_python(folder):
    found = shutil.which("python3.14")
    # A version manager has a script of that name also where that version is not selected.
    if found and subprocess.run([found, "-V"], capture_output=True).returncode == 0:
        run(found, "-m", "venv", folder)
    elif shutil.which("micromamba"):
        packages = "--channel", "conda-forge", "python=3.14", "pip"
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, *packages)
    else:
        sys.exit("Lucid needs Python 3.14: put python3.14 or micromamba on PATH")


def install(folder):
    python = folder / "bin/python"
    if not python.exists():
        if folder.exists() and any(folder.iterdir()):
            sys.exit(f"{folder} is not empty, and is no environment")
        make_python(folder)
    packages = folder / "lib/python3.14/site-packages"
    if not packages.is_dir():
        sys.exit(f"{folder} is an environment of another Python than 3.14")
    engine = packages / "lucid/_C/engine.py"
    if not engine.exists():
        if engine.parent.exists():
            sys.exit(f"{folder} has Lucid with its real engine; name a new folder")
        pip = python, "-m", "pip", "install", "--quiet", "--no-compile"
        run(*pip, "numpy", "ml_dtypes")
        run(*pip, "--no-deps", "--platform", ITS_PLATFORM, "--target", packages, LUCID)
        for compiled in engine.parent.iterdir():
            if compiled.suffix in (".so", ".dylib", ".metallib"):
                compiled.unlink()
    shutil.copyfile(Path(__file__).with_name("engine.py"), engine)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        install(Path(sys.argv[1]).absolute())
    except subprocess.CalledProcessError as error:
        sys.exit(f"{' '.join(error.cmd)} ended with status {error.returncode}")
