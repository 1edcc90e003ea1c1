import pytest

from gpuq.errors import InvalidRequest
from gpuq.sweeps.text_files import decode
from gpuq_api.shared.policy_file import DEFAULT, parse

CLEAN = """admins = ["root", "@root"]
members = ["nobody"]

[defaults]
max_gpus = 4
max_time = "3d"

[users.nobody]
max_gpus = "unlimited"
weight = 2
"""


def test_a_users_limits_are_laid_over_the_defaults():
    policy = parse(CLEAN)
    own, others = policy.limits_of("nobody"), policy.limits_of("root")
    assert (own.max_gpus, own.weight, own.max_time_s, own.max_waiting) == (None, 2, 3 * 86400, 100_000)
    assert (others.max_gpus, others.weight) == (4, 1)
    assert (policy.admins, policy.members, parse("# nothing")) == (("root", "@root"), ("nobody",), DEFAULT)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# Our lab\n\n" + CLEAN.replace("max_gpus", "Max-GPUs").replace("[defaults]", "[Defaults]"),
        CLEAN.replace('["nobody"]', "' nobody'").replace("= 4", '= "4"').replace("3d", "3 Days"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    assert parse(decode(saved.encode())) == parse(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ('"3d"', "3d", 6, "needs plain quotes"),
        ('"3d"', "3", 6, "a unit"),
        ('"3d"', '"soon"', 6, "is not a duration"),
        ("max_time", "max_tme", 6, "max_time was meant"),
        ("max_time", "MAX_GPUS", 6, "given twice"),
        ("= 4", "= -1", 5, "whole number"),
        ("= 4", "= true", 5, "whole number"),
        ("= 2", "= 0", 10, "from 0.001"),
        ("= 2", "= nan", 10, "from 0.001"),
        ("= 2\n", "= [", 10, "not valid TOML"),
        ("users.nobody", "users.no-such", 8, "no user 'no-such'"),
        ("users.nobody", 'users."@root"', 8, "not for a group"),
        ("users.nobody", "user.nobody", 8, "users was meant"),
        ('"@root"]', '\n"@no-such",\n"root"]', 2, "no group 'no-such'"),
        ('["nobody"]', "[1]", 2, "list of names"),
        ("weight = 2", 'admins = ["root"]', 10, "goes at the top"),
        ("[defaults]\n", "", 4, "goes under [defaults]"),
    ],
)
def test_a_mistake_is_refused_with_its_line(old, new, line, words):
    with pytest.raises(InvalidRequest, match=rf"line {line}\b") as refusal:
        parse(CLEAN.replace(old, new))
    assert words in str(refusal.value)
