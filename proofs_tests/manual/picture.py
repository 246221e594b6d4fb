"""Writes the README's picture of the matrix. Run by `make picture`; it needs Chromium."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PICTURE = Path(__file__).parents[2] / "docs/images/matrix.png"
BACKENDS = ("torch", "mlx", "paddle")

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "matrix.html")
        nnspec = Path(sys.executable).with_name("nnspec")
        if subprocess.run([nnspec, "matrix", *BACKENDS, "--html", page]).returncode > 1:
            sys.exit(2)
        flags = ["--headless", "--disable-gpu", "--disable-background-networking"]
        flags += ["--hide-scrollbars", "--window-size=1280,640", f"--user-data-dir={folder}/user"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)  # without which it does not start as root
        command = ["chromium", *flags, f"--screenshot={PICTURE}", page.as_uri()]
        subprocess.run(command, check=True, capture_output=True)
