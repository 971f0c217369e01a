"""The KeYmaera X back end, with a stand-in prover: as a local jar, and in a container where `.ci/podman.sh` has run."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import docker
import pytest

from proofshield.dl.parser import parse_archive, read_entry
from proofshield.verify.command import run_check
from proofshield.verify.errors import ProofError
from proofshield.verify.keymaerax import KeYmaeraX
from proofshield.verify.settings import ProofSettings
from proofshield.verify.stage import prove

ROOT = Path(__file__).parents[2]
RUNS = Path(__file__).with_name("recorded")
"""What KeYmaera X 5.1.2 printed, returned and wrote for models of ours."""
PROVER = Path(__file__).with_name("prover.sh")
BASE = os.environ.get("PROOFSHIELD_BASE_IMAGE")
REAL_JAR = os.environ.get("PROOFSHIELD_KEYMAERAX_JAR")


def model(name, problem="x=x", tactics=""):
    return f'Theorem "{name}" ProgramVariables Real x; End. Problem {problem} End. {tactics} End.\n'


def judge(settings, text, timeout=60):
    with closing(KeYmaeraX(settings)) as prover:
        return prover.check(parse_archive(text)[0], timeout)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module")
def engine():
    if not (BASE and os.environ.get("DOCKER_HOST")):
        pytest.skip("no container engine: see .ci/podman.sh")
    with closing(docker.from_env()) as client:
        yield client


@pytest.fixture(scope="module")
def image(engine, tmp_path_factory):
    context = tmp_path_factory.mktemp("image")
    shutil.copy(PROVER, context)
    shutil.copytree(RUNS, context / "runs")
    steps = [f"FROM {BASE}", "COPY prover.sh /usr/local/bin/keymaerax", "COPY runs /runs", f"LABEL id={uuid.uuid4()}"]
    (context / "Dockerfile").write_text("\n".join(steps))
    built, _ = engine.images.build(path=str(context), rm=True)
    yield built.id
    engine.images.remove(built.id, force=True)


@pytest.fixture
def containers(engine, image):
    return lambda: [found for found in engine.api.containers(all=True) if found["ImageID"] == image]


@pytest.fixture
def in_container(image, containers):
    yield ProofSettings(backend="keymaerax", image=image, memory=256)
    assert not containers()


@pytest.fixture
def from_jar(tmp_path, monkeypatch):
    (tmp_path / "java").symlink_to(PROVER)
    (tmp_path / "keymaerax.jar").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("RUNS", str(RUNS))
    return ProofSettings(backend="keymaerax", jar=tmp_path / "keymaerax.jar")


@pytest.fixture(params=["from_jar", "in_container"])
def settings(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def no_engine(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


@pytest.mark.parametrize("name", ["proved", "no_tactic", "cacc", "orbit"])
def test_recorded_proofs_are_accepted_and_kept(settings, name):
    verdict = judge(settings, model(name))
    assert verdict.status == "proved"
    assert verdict.files["proof.kyp"] == (RUNS / name / "proof.kyp").read_bytes()
    assert b"Timed out while trying to derive lemmas" in verdict.files["keymaerax.log"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *((name, "wrote no proof") for name in ("exercise", "missing_file", "skipped", "stale_proof")),
        *((name, "tactic failed") for name in ("failed", "false_qe")),
        *((name, "open goals") for name in ("false", "forged_print", "two_entries", "unfinished")),
        *((name, "timed out") for name in ("timeout", "forged_print_timeout")),
        ("parse_error", "tool error, exit code 1"),
        *((name, "wrote no proof") for name in ("silent", "empty", "link")),
        ("late_failure", "open goals"),
        ("crash", "tool error, exit code 3: 'java.lang.UnsatisfiedLinkError"),
    ],
)
def test_no_other_run_is_a_proof(settings, name, reason):
    verdict = judge(settings, model(name))
    assert verdict.status == "unknown" and reason in verdict.detail
    assert list(verdict.files) == ["keymaerax.log"]


def test_each_run_has_one_tactic(settings):
    verdict = judge(settings, model("second_tactic", tactics='Tactic "a" bad End. Tactic "b" good End.'))
    assert verdict.detail == "checked by KeYmaera X with the tactic 'b'"


def test_the_time_limit_ends_the_prover_and_its_child(settings):
    verdict = judge(settings, model("hang"), timeout=3)
    assert verdict.status == "unknown" and "timed out after 3 s" in verdict.detail
    if settings.jar:
        status = Path("/proc", re.search(r"child (\d+)", verdict.files["keymaerax.log"].decode())[1], "status")
        eventually(lambda: not status.exists() or "zombie" in status.read_text())


def test_the_container_is_confined(in_container):
    log = judge(in_container, model("inspect")).files["keymaerax.log"].decode()
    assert log.splitlines() == ["user 65534", "network lo", "/proofs/model.kyx ro", "/ ro", "tmp works"]


def test_the_container_cannot_pass_its_memory_limit(engine, in_container):
    if not engine.info()["MemoryLimit"]:
        pytest.skip("this engine cannot limit memory")
    assert judge(in_container, model("greedy")).status == "unknown"
    assert judge(in_container.model_copy(update={"memory": 2048}), model("greedy")).status == "proved"


@pytest.mark.parametrize(("number", "timeout"), [(signal.SIGINT, 300), (signal.SIGTERM, 300), (signal.SIGKILL, 5)])
def test_the_container_goes_when_the_command_is_killed(in_container, containers, tmp_path, number, timeout):
    (path := tmp_path / "m.kyx").write_text(model("hang"))
    options = ["--backend", "keymaerax", "--image", in_container.image, "--timeout", str(timeout)]
    command = [Path(sys.executable).with_name("proofshield"), "check", path, *options]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, env=environment, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        eventually(lambda: list(tmp_path.glob("*/output/proof.kyp")))
        process.send_signal(number)
    assert process.returncode != 0
    eventually(lambda: not containers())


def test_the_image_refuses_a_jar_with_another_checksum(engine, tmp_path):
    context = shutil.copytree(ROOT / "containers" / "keymaerax", tmp_path / "context")
    (context / "other.jar").write_text("not the release")
    with pytest.raises(docker.errors.BuildError, match="sha256sum"):
        engine.images.build(path=str(context), buildargs={"BASE_IMAGE": BASE, "JAR": "other.jar"}, forcerm=True)


def test_a_missing_image_says_how_to_build_it(engine, tmp_path, capsys):
    assert run_check([ROOT / "proofs" / "cacc.kyx"], backend="both", image="localhost/absent:1") == 2
    assert "docker build -t localhost/absent:1 containers/keymaerax" in capsys.readouterr().err


def test_a_missing_engine_or_jar_says_how_to_get_it(no_engine, tmp_path, capsys):
    assert run_check([ROOT / "proofs" / "cacc.kyx"], backend="keymaerax") == 2
    assert "podman system service" in capsys.readouterr().err
    assert run_check([ROOT / "proofs" / "cacc.kyx"], backend="auto", jar=tmp_path / "absent.jar") == 2
    assert "releases/download/5.1.2/keymaerax.jar" in capsys.readouterr().err


def test_auto_says_when_it_uses_one_judge(no_engine, capsys):
    assert prove(ROOT / "proofs" / "cacc.kyx", settings=ProofSettings(backend="auto")).judges == ("z3",)
    assert "z3 alone" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("failure", "falls_back", "message"),
    [
        (docker.errors.ImageNotFound("absent"), True, "has no image"),
        (docker.errors.APIError("storage is corrupt"), False, "storage is corrupt"),
        (TimeoutError("no reply"), False, "no reply"),
    ],
)
def test_auto_does_without_keymaerax_only_where_it_is_absent(monkeypatch, capsys, failure, falls_back, message):
    client = Mock(**{"images.get.side_effect": failure})
    monkeypatch.setattr(docker, "from_env", lambda: client)
    assert run_check([ROOT / "proofs" / "cacc.kyx"], backend="auto") == (0 if falls_back else 2)
    assert message in capsys.readouterr().err


def test_the_engine_is_told_the_images_platform(monkeypatch):
    client = Mock()
    monkeypatch.setattr(docker, "from_env", lambda: client)
    judge(ProofSettings(backend="keymaerax"), model("any"))
    assert client.containers.create.call_args.kwargs["platform"] == "linux/amd64"


@pytest.mark.parametrize("backend", ["both", "auto"])
def test_both_judges_must_prove_a_model(settings, tmp_path, backend):
    path, output, both = tmp_path / "m.kyx", tmp_path / "out", settings.model_copy(update={"backend": backend})
    path.write_text(model("00: car/a b") + model("silent") + model("false/but accepted", "x>0"))
    assert prove(path, "00: car/a b", both, output).judges == ("z3", "keymaerax")
    assert {file.name for file in output.iterdir()} == {"proof.json", "proof.kyp", "keymaerax.log"}
    assert "silent" not in (output / "proof.kyp").read_text()
    for name, left in [("silent", ["keymaerax.log"]), ("false/but accepted", [])]:
        with pytest.raises(ProofError):
            prove(path, name, both, output)
        assert [file.name for file in output.iterdir()] == left


def test_kept_files_have_safe_names_and_the_report_the_real_one(from_jar, tmp_path, capsys):
    (path := tmp_path / "m.kyx").write_text(model("../00: car/a b"))
    assert run_check([path], backend="keymaerax", as_json=True, jar=from_jar.jar, keep=tmp_path / "kept") == 0
    assert json.loads(capsys.readouterr().out)["entry"] == "../00: car/a b"
    assert (tmp_path / "kept" / "1--00-car-a-b" / "proof.kyp").is_file()


def test_a_local_jar_gets_a_home_of_its_own(from_jar, tmp_path, monkeypatch):
    (java := tmp_path / "java").unlink()
    java.write_text('#!/bin/sh\necho "$@" "home=$KEYMAERAX_HOME" "files=$(ls -A)"')
    java.chmod(0o755)
    monkeypatch.setenv("KEYMAERAX_HOME", str(tmp_path))
    log = judge(from_jar, model("any")).files["keymaerax.log"].decode()
    assert re.search(r"-Duser.home=\S+/output .* home= files=keymaerax.log$", log)


@pytest.mark.skipif(not REAL_JAR, reason="PROOFSHIELD_KEYMAERAX_JAR names no jar")
def test_the_real_prover():
    real = ProofSettings(backend="keymaerax", jar=REAL_JAR)
    with closing(KeYmaeraX(real)) as prover:
        for path in (ROOT / "proofs").glob("*.kyx"):
            assert prover.check(read_entry(path)).status == "proved", path
    assert judge(real, model("false", "x>0"), timeout=600).status == "unknown"
