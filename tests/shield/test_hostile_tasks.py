import pytest

from benchmarks._adversary import HOSTILE_CASES, attack, task_env, task_shield


@pytest.mark.parametrize(("task", "method", "world"), [case for case in HOSTILE_CASES if case[1] == "ljsl" and case[2]])
def test_an_adversary_in_a_hostile_world_gets_close_with_no_crash_and_no_alarm(task, method, world):
    result = attack(task_env(task, task_shield(task, method), world), 3000)
    assert result.crashes == 0 and 0 <= result.closest < (1 if task == "slope" else 0.05)
    assert attack(task_env(task, world=world), 300, garbage=False).crashes > 0
