"""No run is staged into the directory of another."""

SAVE_OR_FAIL = "--shell", ": {seed}; echo {lr} >> {gpuq.dir}/best.pt; test {method} = good"


def refusal(queue, *words):
    before = len(queue.json("ls", "--all"))
    said = " ".join(queue.cli(*words, status=2).stderr.split())
    assert len(queue.json("ls", "--all")) == before
    assert "{gpuq.id}" in said
    return said


def test_only_a_run_that_resumes_may_have_the_directory_of_one_that_has_ended(queue):
    sweep = "--run-dir", "out/{method}-{seed}", "-p", "method=good,bad", "-p", "seed=0", "-p", "lr=0.1"
    good, bad = queue.up().submit(*sweep, *SAVE_OR_FAIL)
    queue.cli("wait", good, bad, status=1)
    of_good = f"{queue.work}/out/good-0, the directory of run {good} (completed)"
    assert of_good in refusal(queue, "rerun", good, "-p", "lr=1")
    assert of_good in refusal(queue, "rerun", good, bad)
    assert of_good in refusal(queue, "submit", "--extend", 1, "-p", "lr=1")
    assert of_good in refusal(queue, "submit", "--run-dir", "./out//good-0/", "true")
    assert f"run {bad} (failed)" in refusal(queue, "rerun", bad, "-p", "lr=1")

    queue.ended(int(queue.cli("rerun", bad, "--time", "1h").stdout))
    assert (queue.work / "out/bad-0/best.pt").read_text() == "0.1\n0.1\n"
    assert queue.submit("--extend", 1, "-p", "seed=1")
    queue.cli("rerun", good, "-p", "lr=1", "--run-dir", "out/lr{lr}")
    (queue.work / "out/good-0").rename(queue.work / "kept")
    queue.cli("rerun", good)
    assert (queue.work / "kept/best.pt").read_text() == "0.1\n"


def test_a_run_that_waits_keeps_its_directory_except_from_those_that_wait_for_it(queue):
    (first,) = queue.submit("--run-dir", "out", "true")
    assert f"run {first} (staged)" in refusal(queue, "submit", "--run-dir", "out", "true")
    (second,) = queue.submit("--run-dir", "out", "--after", first, "echo")
    (plain,) = queue.submit("true")
    assert f"run {plain} (staged)" in refusal(queue, "submit", "--run-dir", f"gpuq-runs/{plain}", "true")
    queue.cli("rm", first, second)
    assert queue.submit("--run-dir", "out", "true")


def test_the_runs_of_one_request_share_no_directory(queue):
    assert "or {lr}" in refusal(queue, "submit", "--run-dir", "{n}", "-p", "n=1,2", "-p", "lr=1,2", "true")
    tpe = "--search", "tpe", "--trials", 2, "--minimize", "loss", "-p", "x=uniform[0:1]", "-p", "n=randint[1:999]"
    assert "or {n}" in refusal(queue, "submit", "--run-dir", "{x}", *tpe, "true")
    for _ in range(2):
        queue.submit("--run-dir", "{gpuq.sweep}/{n}", "-p", "n=1", "true")
    assert "run 2 (staged)" in refusal(queue, "submit", "--extend", 2, "-p", "lr=1")
    queue.cli("cancel", 1, 2)
    assert "several of the new runs" in refusal(queue, "rerun", 1, 2, "--run-dir", "one")
    assert queue.cli("rerun", 1, 2).stdout.split() == ["3", "4"]
