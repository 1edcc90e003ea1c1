"""Wide, choosy and shared runs; bad cards and bad sweeps."""

from tests.support.queue import eventually

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
OOM = "torch.OutOfMemoryError: CUDA out of memory."


def test_an_impossible_request_says_so_and_blocks_nothing(queue):
    queue.up(2)
    for options, wish in (["--gpus", 10], "10 GPUs"), (["--gpu-type", "H100"], "H100"), (["--vram", "30G"], "30 GiB"):
        result = queue.cli("submit", *options, "true")
        for sentence in (result.stderr, queue.run(int(result.stdout))["reason"]):
            assert "no known device" in sentence
            assert wish in sentence
    queue.submit("--wait", "--gpu-type", "rtx 3090", "true")


def test_small_runs_cannot_starve_a_wide_one_but_may_fill_the_gap(queue):
    first = queue.up(2).post(queue.gated(), time="1h")
    wide = queue.post(queue.train(), gpus=2)
    small = queue.post(queue.train())
    assert f"GPU 1 is held for run {wide}" in queue.run(small)["reason"]
    assert f"held for run {wide}" in queue.gpus()["1"]["reason"]
    assert queue.ended(queue.post(queue.train(), time="1m"))["gpus"] == ["1"]
    queue.open_gate(first)
    queue.cli("wait")
    assert [entry["run"] for entry in queue.ledger()][-4:] == [wide, wide, small, small]
    assert queue.most_at_once() == {"0": 1, "1": 1}


def test_a_wide_run_gets_the_best_connected_cards(queue, machine):
    machine.add(socket=0).add(socket=1, island=1).add(socket=0).add(socket=1, island=1)
    queue.cli("up")
    assert [queue.run(queue.post(queue.gated(), gpus=2))["gpus"] for _ in range(2)] == [["1", "3"], ["0", "2"]]


def test_declared_memory_decides_how_many_share(queue):
    ids = [queue.up().post(queue.gated(), vram="10G"), *(queue.post(queue.gated(), vram="10G") for _ in range(2))]
    assert [queue.run(run)["state"] for run in ids] == ["running", "running", "staged"]
    assert "GPU 0 has 4 GiB left beside runs 1, 2" in queue.run(3)["reason"]
    assert queue.run(queue.post(queue.gated(), vram="4G"))["state"] == "running"


def test_measured_trials_reach_three_at_once_and_never_four(queue):
    ids = queue.up().submit("--vram", "auto", "-p", "n=range[8]", *queue.gated("--mib", 6144))
    queue.until(1, lambda run: run["peak_memory_mib"] == 6144)
    assert "measured a trial" in queue.run(2)["reason"]
    queue.open_gate(1)
    eventually(lambda: len(queue.ledger()) == 5)
    assert "6.9 GiB" in queue.run(5)["reason"]
    queue.open_gate(*ids)
    queue.cli("wait")
    assert queue.most_at_once() == {"0": 3}


def test_a_steady_trial_is_joined_and_a_larger_sibling_raises_the_estimate(make_queue, machine):
    queue = make_queue(machine, GPUQ_STEADY_AFTER="1s").up()
    queue.submit("--vram", "auto", "-p", "mib=6144,6144,9000,6144", *queue.gated())
    queue.until(3, lambda run: run["peak_memory_mib"] == 9000)
    queue.open_gate(1)
    queue.until(1, "completed")
    assert "10.1 GiB" in queue.run(4)["reason"]


def test_unmeasurable_runs_stay_exclusive_and_say_why(queue):
    ids = queue.up(no_process_memory=1).submit(
        "--vram", "auto", "-p", "n=1,2,3", *queue.train("--mib", 99, "--sleep", 0.5)
    )
    queue.cli("wait")
    assert queue.most_at_once() == {"0": 1}
    assert "could not measure" in queue.run(ids[0])["warnings"][0]


def test_a_run_out_of_memory_while_sharing_is_tried_again_alone(queue):
    greedy = queue.up().post(queue.gated("--say", OOM, "--exit", 1), per_gpu=2)
    queue.started(greedy)
    other = queue.post(queue.gated(), per_gpu=2)
    queue.open_gate(greedy)
    assert "to itself, having run out of memory" in queue.until(greedy, "staged")["reason"]
    queue.open_gate(other)
    ended = queue.ended(greedy)
    assert (ended["state"], ended["attempt"]) == ("failed", 2)


def test_a_bad_card_is_paused_and_its_runs_finish_elsewhere(queue):
    script = f'[ $CUDA_VISIBLE_DEVICES = 1 ] && echo "{ECC}" && exit 1; until [ -e go ]; do sleep 0.02; done # {{n}}'
    queue.up(2).submit("-p", "n=range[12]", "--shell", script)
    assert "ECC" in queue.until_gpu(1, "paused")["reason"]
    (queue.work / "go").touch()
    queue.cli("wait", "--sweep", 1)
    assert [run["attempt"] for run in queue.json("ls")] == [1, 2, 2, 2] + [1] * 8
    assert "takes no runs: paused after 3 runs" in queue.cli("report").stdout


def test_a_run_that_dies_on_two_cards_is_at_fault(queue):
    queue.up(2)
    for _ in range(4):
        run = queue.ended(queue.post([f'echo "{ECC}"; exit 1'], shell=True))
        assert [attempt["gpus"] for attempt in run["attempts"]] == [["0"], ["1"]]
        assert "the run is at fault" in run["reason"]
    assert {gpu["state"] for gpu in queue.gpus().values()} == {"free"}


def test_a_sweep_that_fails_everywhere_is_held_and_no_gpu_is_blamed(queue):
    queue.up(2).cli("submit", "-p", "n=range[500]", "--wait", "python", "-c", "def", status=1)
    counts = queue.json("report")["counts"]
    assert counts["failed"] in (5, 6)
    assert counts["held"] == 500 - counts["failed"]
    assert "first 5 runs of sweep 1 all failed" in queue.run(500)["reason"]
    assert "SyntaxError" in queue.run(1)["reason"]
    assert {gpu["state"] for gpu in queue.gpus().values()} == {"free"}


def test_max_failures_sets_when_a_sweep_is_held(queue):
    queue.up().cli("submit", "-p", "c=0,1,0,1,0", "--max-failures", 2, "--wait", "--shell", "exit {c}", status=1)
    assert [run["state"] for run in queue.json("ls")] == ["completed", "failed", "completed", "failed", "held"]
    queue.cli("release", "--sweep", 1)
    queue.cli("wait", 5)
    queue.cli("submit", "-p", "n=range[7]", "--max-failures", 0, "--wait", "false", status=1)
    assert queue.json("report", "--sweep", 2)["counts"]["failed"] == 7
