import re
import subprocess
import sys
from pathlib import Path

from engines import DEFAULT

SCRIPT = Path(__file__).parents[2] / "examples" / "digits.py"


def test_one_epoch_learns_and_compiles():
    command = [sys.executable, "-m", "sampan", "run", SCRIPT, "--epochs", "1"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"Accuracy: ([\d.]+)%", output)[1]) > 80
    assert f"on {DEFAULT}" in output
