import sys

from proofshield import train
from proofshield.cli import main


def test_the_crabs_project_learns_from_its_controller_without_a_crash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["init", ".", "--method", "crabs"]) == 0
    trained = train("trolley", "crabs", directory="out", crabs={"epochs": 1, "certificate": {"probe_states": 20}})
    del sys.modules["trolley"]
    first, last = (row["return"] for row in trained.outcome.curve)
    assert trained.pretraining is None and trained.outcome.crashes == 0
    assert last > 1.1 * first
