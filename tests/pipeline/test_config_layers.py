import re
import shlex
from pathlib import Path

import pytest

from proofshield.errors import ProofshieldError
from proofshield.pipeline.config_layers import load_config
from proofshield.pipeline.location import ROOT

FILE = "# réglages\ntasks:\n  cacc:\n    ljsl:\n      sac: {learning_rate: 3e-4}\n"


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


@pytest.mark.parametrize("preset", ["default", "full", "test"])
def test_presets_load(preset):
    assert ("tilt", "crabs") in {run[:2] for run in load_config([], [f"preset={preset}"]).runs()}


def test_an_angle_leaves_the_papers_form_on_offer():
    config = load_config([], ["tasks={tilt: {methods: crabs-paper, safety: {angles: 0}}}"])
    assert config.runs() == [("tilt", "crabs-paper", 25)]


@pytest.mark.parametrize("content", [FILE, "\ufeff" + FILE, FILE.replace("\n", "\r\n"), "---\n" + FILE.rstrip()])
def test_files_as_people_save_them(content):
    config = load_config([write("mine.yaml", content)])
    assert list(config.tasks) == ["cacc"]
    assert config.tasks["cacc"].ljsl.sac.learning_rate == 0.0003
    assert config.tasks["cacc"].ljsl.steps == 1000


def test_a_later_layer_chooses_the_tasks_and_keeps_their_settings():
    write("config.yaml", "tasks: {goal1: , mine: {env: Pendulum-v1, ljsl: {steps: 7}}}")
    config = load_config([write("a.yaml", "tasks: [mine]")], ["tasks={mine: {seeds: [4]}}"])
    assert config.runs() == [("mine", "sac", 4)]
    assert config.tasks["mine"].ljsl.steps == 7


def test_each_override_in_the_docs_takes_effect():
    pages = "".join(path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    examples = re.findall(r"^proofshield run .*--config (.*)", pages, re.MULTILINE)
    assert len(examples) >= 4
    for example in examples:
        assert load_config([], shlex.split(example, comments=True)) != load_config()


def test_seeds_hold_for_every_task():
    assert {seed for _, _, seed in load_config([], ["preset=full", "seeds=[8]"]).runs()} == {8}


def test_values_on_the_command_line_get_their_types():
    config = load_config([], ["tasks={cacc: {animate: false, env_args: {a: 3e-4, b: no, c: '1_000', d: null}}}"])
    assert config.tasks["cacc"].env_args == {"a": 0.0003, "b": "no", "c": "1_000", "d": None}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("tasks={cacc: {ljsl: {step: 5}}}", r"tasks.cacc.ljsl.step: no such key. Is it `steps`"),
        ("tasks={cacc: {ljsl: {stepz: null}}}", "tasks.cacc.ljsl.stepz: no such key"),
        ("tasks={cacc: {ljsl: {steps: -5}}}", "tasks.cacc.ljsl.steps.*-5"),
        ("tasks={cacc: {ljsl: {steps: true}}}", "tasks.cacc.ljsl.steps: expected a number"),
        ("tasks={cacc: {ljsl: {sac: {discount: .nan}}}}", "discount"),
        ("tasks={cacc: {methods: [crabs]}}", "no method is named crabs"),
        ("tasks={cacc: 5}", "tasks.cacc"),
        ("tasks=[cac]", "tasks.cac .*Built in: cacc"),
        ("tasks=[]", "tasks"),
        ("tasks={../up: {env: Pendulum-v1, ljsl: {}}}", "../up"),
        ("tasks={1_000: {env: Pendulum-v1, ljsl: {}}}", "string"),
        ("tasks.cacc.seeds=[1]", "nest with braces"),
        ("seeds=[1, 1]", "twice"),
        ("seeds=[1", "line 1"),
        ("preset=ful", "preset.*'full'"),
        ("device=gpu", "device.*'cuda'"),
    ],
)
def test_an_error_names_its_cause(assignment, message):
    with pytest.raises(ProofshieldError, match=message):
        load_config([], [assignment])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seeds: [0]\nseeds: [1]\n", 'line 2.*duplicate key "seeds"'),
        ("tasks:\n\tcacc:\n", "line 2"),
        ("seeds:\N{NO-BREAK SPACE}[0]\ndevice: cpu\n", "no-break space"),
        ("", "must hold keys"),
        ("# é\nseeds: [0]".encode("cp1252"), "UTF-8"),
        (FILE.encode("utf-16"), "UTF-8"),
        ("seeds: !!python/object/apply:os.getpid []", "line 1"),
        *((f"seeds: !!{tag} x", "mine.yaml") for tag in ("bool", "int", "float", "timestamp", "set", "omap", "binary")),
        ("seeds: !!int ''", "mine.yaml"),
        ("#" * 300_000, "larger than"),
        ("a: " + "[" * 5000, "depth"),
        ("a: &a [*a]", "nests"),
        ("a0: &a0 [0]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)), "values"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_file_is_refused(content, message):
    with pytest.raises(ProofshieldError, match=message):
        load_config([write("mine.yaml", content)])


@pytest.mark.parametrize("name", ["config.yml", "Config.yaml", "CONFIG.YML", "config.yaml.txt", "configuration.yaml"])
def test_a_file_that_would_be_passed_over_is_named(name):
    path = write(name, "tasks: [cacc]")
    with pytest.raises(ProofshieldError, match=f"{name} would not be read"):
        load_config()
    assert list(load_config([path]).tasks) == ["cacc"]


def test_two_candidates_for_the_own_file_are_refused():
    write("config.yaml", "tasks: [cacc]")
    write("config.yml", "tasks: [goal1]")
    with pytest.raises(ProofshieldError, match="yml would not be read"):
        load_config()
