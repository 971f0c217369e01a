"""The tutorial's commands, as they stand in it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from proofshield.errors import ProofshieldError
from proofshield.starter import create_project

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    directory, outputs = tmp_path, []
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL):
        command = [sys.executable, "-c", block] if language == "python" else ["bash", "-ec", block]
        done = subprocess.run(command, cwd=directory, env={**os.environ, "PATH": path}, capture_output=True, text=True)
        outputs.append(done.stdout + done.stderr)
        assert (done.returncode != 0) == ("# fails" in block), outputs[-1]
        directory = tmp_path / "tank"

    said = "\n".join(outputs)
    for expected in "proved ", "refuted ", "false when", "unknown ", "plant does not hold", "Crashes: 0":
        assert expected in said
    assert "a := -B" in said and "The lift is at 10.00 m" in said
    runs = pd.read_csv(directory / "results/tables/runs.csv").set_index("method")
    assert runs.crashes["ljsl"] == 0 < runs.crashes["sac"]
    assert runs.final_return["ljsl"] > 30 and 0.3999 < runs["limit.P"]["ljsl"] <= 0.4
    for figure in re.findall(r"`(results/\S+\.\w+)`", TUTORIAL.read_text()):
        assert (directory / figure).exists()


def test_init_replaces_no_file(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(ProofshieldError, match=r"already has config\.yaml"):
        create_project(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("config.yaml", "mine")]
