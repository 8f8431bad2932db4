"""Runs published toolkits unmodified on Sampan, and compares each stage with Paddle's result.

A driver prints a line that starts with @@ for each stage; Paddle's lines are in the .txt file of
the same name. The packages of the requirements.txt beside it go into a folder of their own.
"""

import argparse
import hashlib
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
# The drivers of `ocr` print three digits.
TOLERANCES = {"clas_training": 2e-3, "ocr": 2e-2, "ocr_training": 2e-3, "trainers": 2e-3}


def installed(requirements: Path, sites: Path) -> Path:
    """Install exactly the listed packages: some of them ask for Paddle, or for NumPy 1."""
    site = sites / hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]
    if not (site / "ready").exists():
        install = ["-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", site]
        subprocess.run([sys.executable, *install, "--requirement", requirements], check=True)
        (site / "ready").touch()
    return site


def run(python: list[str], driver: Path, site: Path) -> tuple[list[str], str]:
    """Return the lines of the stages, and the end of the error output."""
    path = os.pathsep.join(map(str, [HERE, site]))
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"PYTHONPATH": path, "HOME": folder}
        done = subprocess.run(
            [*python, driver], cwd=folder, env=variables, capture_output=True, text=True
        )
    return [line for line in done.stdout.splitlines() if line.startswith("@@")], done.stderr[-3000:]


def agree(got: str, wanted: str, tolerance: float) -> bool:
    ours, theirs = NUMBER.split(got), NUMBER.split(wanted)
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=tolerance, abs_tol=1e-6)
        for a, b in zip(ours[1::2], theirs[1::2])
    )


def failures(driver: Path, lines: list[str], errors: str) -> int:
    wanted = driver.with_suffix(".txt").read_text().splitlines()
    pairs = zip(lines + ["nothing"] * len(wanted), wanted)
    wrong = [pair for pair in pairs if not agree(*pair, TOLERANCES[driver.parent.name])]
    print(f"{driver.stem}: {len(wanted) - len(wrong)} of {len(wanted)} stages agree", flush=True)
    for got, expected in wrong:
        print(f"  Paddle: {expected}\n  Sampan: {got}")
    if wrong:
        print(errors)
    return len(wrong)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=Path, help="the folder for the toolkits, about 3 GB")
    parser.add_argument(
        "words", nargs="*", help="run only the drivers with one of these in the name"
    )
    parser.add_argument(
        "--record", metavar="PYTHON", help="record the results of this Python's Paddle"
    )
    options = parser.parse_args()
    drivers = sorted(HERE.glob("*/drive_*.py"))
    drivers = [each for each in drivers if any(word in each.stem for word in options.words or [""])]
    if not drivers:
        parser.error(f"no driver's name has any of {options.words}")
    failed = 0
    for driver in drivers:
        site = installed(driver.with_name("requirements.txt"), options.sites.resolve())
        if not options.record:
            failed += failures(driver, *run([sys.executable, "-m", "sampan", "run"], driver, site))
            continue
        lines, errors = run([os.path.abspath(options.record)], driver, site)
        if not lines or any("FAILS" in line for line in lines):
            sys.exit("\n".join([f"{driver.stem} fails on Paddle", *lines, errors]))
        driver.with_suffix(".txt").write_text("".join(f"{line}\n" for line in lines))
    return min(failed, 1)


if __name__ == "__main__":
    sys.exit(main())
