import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from proofshield import ProofError, Shield, ShieldError, native
from proofshield.native import INDEX, Code
from proofshield.shield.errors import ShieldWarning
from proofshield.shield.store import seal, unseal, write_monitor
from proofshield.verify.panel import Panel
from proofshield.verify.stage import prove
from tests.shield.models import CACC, PROOFS, cacc

REST = {"x": 50.0, "v": 0.0}


@pytest.fixture(scope="module")
def proof(tmp_path_factory):
    directory = tmp_path_factory.mktemp("proof")
    prove(PROOFS / "cacc.kyx", directory=directory)
    return directory / "proof.json"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "car.kyx").write_bytes((PROOFS / "cacc.kyx").read_bytes())
    return tmp_path / "car.kyx"


@pytest.fixture
def monitor(model, proof, tmp_path):
    write_monitor(model, proof, tmp_path / "monitor.json")
    return tmp_path / "monitor.json"


def test_the_monitor_file_is_readable_and_gives_the_shield(monitor, model):
    stored = json.loads(monitor.read_text())
    assert stored["controller_monitor"][:2] == ["-k*B<=u", "u<=k*A"] and stored["fallback"] == {"u": "A"}
    monitor.write_bytes(b"\xef\xbb\xbf" + monitor.read_bytes().replace(b"\n", b"\r\n"))
    assert Shield.from_monitor(monitor, model, CACC).filter(REST, {"u": -90}) == {"u": -20}


def test_an_edited_model_gives_no_monitor_and_no_shield(monitor, model, proof, tmp_path):
    model.write_text(model.read_text().replace("u<=k*A", "u<=k*A+1"))
    with pytest.raises(ShieldError, match="stale"):
        Shield.from_monitor(monitor, model, CACC)
    with pytest.raises(ProofError, match="not the text that was proved"):
        write_monitor(model, proof, tmp_path / "new.json")
    assert not (tmp_path / "new.json").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("u<=k*A", "true"), "edited or damaged"),
        (lambda text: seal("monitor", {**unseal(text, "monitor", ""), "controller_monitor": []}), "not what .* gives"),
        (lambda text: text.replace('"format": 3', '"format": 4'), "has format 4"),
        (lambda text: text[:200], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "[]", "not a monitor file"),
        (lambda text: cacc().dumps(), "not a monitor file"),
    ],
)
def test_a_changed_monitor_file_is_refused(monitor, model, edit, message):
    monitor.write_text(edit(monitor.read_text()))
    with pytest.raises(ShieldError, match=message):
        Shield.from_monitor(monitor, model, CACC)


def test_a_shield_is_saved_and_copied_with_what_it_knows(tmp_path):
    shield = cacc(on_violation="warn", sensor_error={"x": 0.001})
    shield.observe(REST, {"u": -20}, {"x": 49.9, "v": -2, "a": -20, "t": 0.1})
    with pytest.warns(RuntimeWarning):
        shield.observe(REST, {"u": 0}, {"x": 1, "v": 0, "a": 0, "t": 0.1})
    shield.save(tmp_path / "shield.json")
    for other in Shield.load(tmp_path / "shield.json"), copy.deepcopy(shield), pickle.loads(pickle.dumps(shield)):
        assert (other.violations, other.on_violation, other.sensor_error) == (1, "warn", {"x": 0.001})
        assert str(other.first_violation) == str(shield.first_violation)
        assert other.dumps() == shield.dumps()
        other.observe(REST, {"u": -30}, {"x": 49.85, "v": -3, "a": -30, "t": 0.1})
        assert (other.parameters["B"], shield.parameters["B"]) == pytest.approx((30, 20))
    with pytest.raises(ShieldError, match="edited"):
        Shield.loads(shield.dumps().replace('"A": 10.0', '"A": 99.0'))
    with pytest.raises(ShieldError, match="cannot read"):
        Shield.load(tmp_path / "missing.json")


def test_a_saved_shield_runs_without_torch_or_a_prover(tmp_path):
    cacc().save(tmp_path / "shield.json")
    script = f"""
import sys, proofshield
assert not {{"gymnasium", "numpy"}} & sys.modules.keys()
assert proofshield.Shield.load({str(tmp_path / "shield.json")!r}).allows({REST}, {{"u": 1}})
assert not {{"torch", "z3", "gymnasium"}} & sys.modules.keys()
import gymnasium
assert "proofshield/Dock-v0" in gymnasium.registry
"""
    subprocess.run([sys.executable, "-c", script], check=True)


RELEASED = Path(__file__).parents[1] / "released" / "shield"
TANK, LEVEL = {"T": 0.5, "H": 2, "P": 0.25}, {"h": 1.0, "top": [1.5, 3.0]}


@pytest.mark.parametrize("name", ["shield.json", "shield-2.json"])
def test_a_shield_of_an_earlier_format_opens_whole(name):
    shield = Shield.load(RELEASED / name)
    assert (shield.parameters, shield.constants) == ({"P": 0.5}, {"H": 2, "T": 0.5})
    assert (shield.violations, shield.on_violation, shield.sensor_error) == (1, "warn", {"h": 0.01})
    assert "next(h) = 1.4" in str(shield.first_violation)
    assert Shield.loads(shield.dumps()).filter(LEVEL, {"u": 9}) == pytest.approx({"u": 0.98}, abs=1e-4)


def test_a_released_shield_keeps_its_sums_of_noisy_readings():
    stored = json.loads((RELEASED / "noisy-3.json").read_text())
    assert {len(total["last"]) for total in stored["noise"]["sums"].values()} == {0, 1}
    saved_again = json.loads(Shield.load(RELEASED / "noisy-3.json").dumps())
    assert (saved_again["noise"], saved_again["intervals"]) == (stored["noise"], stored["intervals"])


def test_a_monitor_and_a_proof_record_of_an_earlier_format_give_the_shield(tmp_path):
    write_monitor(RELEASED / "tank.kyx", RELEASED / "proof.json", tmp_path / "new.json", ["top"])
    for monitor in RELEASED / "monitor.json", RELEASED / "monitor-2.json", tmp_path / "new.json":
        assert Shield.from_monitor(monitor, RELEASED / "tank.kyx", TANK).filter(LEVEL, {"u": 9}) == {"u": 0.5}


def test_a_proof_is_reused_only_for_the_same_text_and_only_if_it_is_whole(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    checks, check = [], Panel.check
    monkeypatch.setattr(Panel, "check", lambda panel, entry: checks.append(entry) or check(panel, entry))
    assert Shield.from_model(model, CACC).theorem == Shield.from_model(model, CACC).theorem and len(checks) == 1
    (kept,) = (tmp_path / "cache").glob("proofshield/proofs/*")
    kept.write_text(kept.read_text().replace("A>0", "A>1"))
    assert "A>0" in Shield.from_model(model, CACC).theorem.loop_invariant and len(checks) == 2
    model.write_text(model.read_text().replace("{ u:=A; }", "{ u:=0; }"))
    with pytest.raises(ProofError):
        Shield.from_model(model, CACC)


def test_machine_code_is_reused_only_for_the_same_instructions_and_only_if_it_is_whole(tmp_path, monkeypatch):
    def tripled_plus(offset):
        code = Code.new(INDEX)
        code.give(code.arguments[0] * 3 + offset)
        return code.compile()(5)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    made, make = [], native._machine_code
    monkeypatch.setattr(native, "_machine_code", lambda *arguments: made.append(1) or make(*arguments))
    assert (tripled_plus(1), tripled_plus(1), tripled_plus(2), len(made)) == (16, 16, 17, 2)
    first, second = tmp_path.glob("proofshield/kernels/*")
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-9])
    assert (tripled_plus(1), tripled_plus(2), len(made)) == (16, 17, 4)


def test_a_shield_of_format_1_is_checked_for_what_was_then_overlooked():
    with pytest.warns(ShieldWarning, match="`x<=10` holds only because plant assumes it"):
        shield = Shield.load(RELEASED / "assuming.json")
    assert shield.observe({"x": 2}, {"u": 1}, {"x": 3, "t": 1})  # Its annotation x<=1 was never proved.
