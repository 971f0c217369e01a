import pytest

from proofshield.pipeline import code_hash, devices
from proofshield.pipeline.layers import load_config
from proofshield.pipeline.plan import Plan

LARGE = "tasks={cacc: {methods: sac}, goal1: {methods: sac, ljsl: {sac: {hidden: [256, 256], batch: 256}}}}"


@pytest.mark.parametrize(
    ("cards", "device", "expected"),
    [("0,1", "auto", [0, 1]), ("", "auto", [0, 0]), ("0", "cpu", [0, 0]), ("", "cuda", [1, 1])],
)
def test_auto_takes_a_gpu_only_for_large_networks(monkeypatch, cards, device, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", cards)
    devices.count_cards.cache_clear()
    plan = Plan(load_config([], [LARGE, "seeds=[0]", f"device={device}"]))
    assert [plan.steps[output].gpus for output in plan.outputs("train_ljsl")] == expected
    devices.count_cards.cache_clear()


def test_models_with_one_name_keep_their_outputs_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cacc.kyx").write_text("another")
    plan = Plan(load_config([], ["tasks={cacc: {shields: {jsl: {model: cacc.kyx}}}}"]))
    assert len(plan.outputs("check_proof")) == len(plan.outputs("generate_monitor")) == 2


@pytest.mark.parametrize(
    ("name", "text", "changes"),
    [
        ("world/physics.py", "MASS = 2", True),
        ("world/body.xml", "<heavier/>", True),
        ("world/physics.py", "MASS = (1)  # kg", False),
        ("world/unused.py", "MASS = 2", False),
    ],
)
def test_a_users_own_modules_and_data_count(tmp_path, monkeypatch, name, text, changes):
    def current():
        for cached in code_hash.code_hash, code_hash._read, code_hash._source:
            cached.cache_clear()
        return code_hash.code_hash(tmp_path / "script.py", ("world",))

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "world").mkdir()
    (tmp_path / "script.py").touch()
    (tmp_path / "world/__init__.py").write_text("def make():\n    from . import physics\n    return 'body.xml'")
    (tmp_path / "world/physics.py").write_text("MASS = 1")
    (tmp_path / "world/body.xml").write_text("<body/>")
    before = current()
    (tmp_path / name).write_text(text)
    assert (current() != before) == changes
