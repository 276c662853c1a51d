import pytest

from dualbr_ros import InputError
from dualbr_ros.harness.endurance import Account, Log, Reading, judge

SOUND = Account(played=100, published=60, fates={"reconstructed": 60, "dropped": 40})


def log(memory=lambda s: 1e9, latency=lambda s: 0.1, account=SOUND, ids=(1,), seconds=100):
    return Log(
        [(s, latency(s)) for s in range(seconds)],
        [Reading(s, {"node": memory(s)}, 0.05) for s in range(seconds)],
        {("node", each) for each in ids},
        account,
    )


def test_growth_during_the_warm_up_is_no_fault():
    result = judge(log(memory=lambda s: 1e8 * min(s, 15), latency=lambda s: 9 if s < 15 else 0.1))
    assert result["failures"] == []
    assert result["late"]["latency_p99_ms"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"memory": lambda s: 1e9 + 2e6 * s}, "memory grew by 9.9%"),
        ({"latency": lambda s: 0.3 if s == 90 else 0.1}, "latency grew"),
        ({"account": SOUND._replace(played=103)}, "3 inputs are not accounted for"),
        ({"account": Account(100, 100, {"reconstructed": 100})}, "not overloaded"),
        ({"ids": (1, 2)}, "restarted 1 times"),
    ],
)
def test_each_fault_is_named(fault, complaint):
    (failure,) = judge(log(**fault))["failures"]
    assert complaint in failure


def test_a_run_too_short_to_judge_does_not_pass():
    with pytest.raises(InputError, match="for longer"):
        judge(log(seconds=4))
