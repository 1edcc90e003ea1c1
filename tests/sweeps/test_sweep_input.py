"""Sweeps as they reach real programs, from the command line, over HTTP and from Python."""

import json
import re
import sys

ARGPARSE = """\
import argparse, json, os
parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
parser.add_argument("--sizes", nargs="+", type=int)
parser.add_argument("--eps", type=float)
print(json.dumps([*vars(parser.parse_args()).values(), os.environ.get("OUT"), os.environ.get("INHERITED")]))
"""
HYDRA = """\
import json, hydra, omegaconf

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    print(json.dumps(omegaconf.OmegaConf.to_container(config, resolve=True)))

main()
"""
SWEEP_FILE = """\
method: random
run_cap: 2
metric: {name: loss, target: 0}
command: [echo, "${args}"]
parameters:
  lr: {min: 0.1, max: 0.2}
"""


def test_argparse_gets_switches_lists_and_negative_numbers(queue):
    (queue.work / "t.py").write_text(ARGPARSE)
    options = ["-p", "amp=true,false", "-p", "sizes=[[8,4]]", "-p", "eps=-1e-3", "--env", "OUT=o{amp}", "--wait"]
    command = [sys.executable, "t.py", "{amp:flag}", "--sizes", "{sizes:words}"]
    ids = queue.up().submit(*options, *command, env={"INHERITED": "{amp}"})
    assert [json.loads(queue.log(run)) for run in ids] == [
        [True, [8, 4], -0.001, "otrue", "{amp}"],
        [False, [8, 4], -0.001, "ofalse", "{amp}"],
    ]
    (rerun,) = queue.cli("rerun", ids[0]).stdout.split()
    assert queue.log(queue.ended(int(rerun))["id"]) == queue.log(ids[0])


def test_hydra_gets_overrides_groups_and_any_text(queue):
    (queue.work / "model/depth").mkdir(parents=True)
    (queue.work / "model/depth/r18.yaml").write_text("layers: 18\n")
    (queue.work / "config.yaml").write_text("defaults: [_self_, model/depth: null]\nseed: 0\nout: ''\n")
    (queue.work / "t.py").write_text(HYDRA)
    texts = ["a,b", "epoch=3 (é).ckpt", "O'Neil\\", "a\\'b\\c", " x", ""]
    (queue.work / "rows.json").write_text(json.dumps([{f"+t{number}": text for number, text in enumerate(texts)}]))
    options = ["--params", "rows.json", "-p", "+trainer.lr=[[1,2]]", "-p", "model/depth=r18", "-p", "seed=7"]
    (run,) = queue.up().submit(*options, "--params-as", "hydra", "--wait", sys.executable, "t.py", "out=o${seed}")
    config = json.loads(queue.log(run))
    assert [config.pop(f"t{number}") for number in range(len(texts))] == texts
    assert config == {"seed": 7, "out": "o7", "trainer": {"lr": [1, 2]}, "model": {"depth": {"layers": 18}}}

    (queue.work / "model/depth/34.yaml").write_text("layers: 34\n")
    options = ["-p", "model/depth=34", "--params-as", "hydra", sys.executable, "t.py"]
    fix = re.search(r'add "(.*)" to the command', queue.cli("submit", "--dry-run", *options).stderr)[1]
    assert json.loads(queue.log(*queue.submit("--wait", *options, fix)))["model"] == {"depth": {"layers": 34}}

    said = queue.cli("submit", "--hold", "-p", "seed=1,2", sys.executable, "t.py").stderr
    assert (said.count("--params-as hydra"), said.count("hydra.run.dir={gpuq.dir}")) == (1, 1)


def test_parameters_are_variables_in_a_run_and_in_its_dry_run(queue):
    options = ["-p", "LR=a b", "--params-as", "env", "--shell", 'echo "$LR"']
    assert queue.cli("submit", "--dry-run", *options).stdout == "export LR='a b'; echo \"$LR\"\n"
    assert queue.log(*queue.up().submit("--wait", *options)) == "a b\n"


def test_a_search_tells_its_seed_and_every_door_draws_the_same(queue):
    said = queue.cli("submit", "--trials", 3, "-p", "lr=loguniform[1e-5:1]", "true").stderr
    seed = int(re.search(r"--seed (\d+)", said)[1])
    fields = {"params": {"lr": "loguniform[1e-5:1]"}, "trials": 3}
    assert queue.client.sweep(["true"], **fields, seed=seed).seed == seed
    assert [queue.run(run)["params"] for run in (1, 2, 3)] == [queue.run(run)["params"] for run in (4, 5, 6)]

    body, key = {"command": ["true"], **fields}, {"Idempotency-Key": "once"}
    first, again = (queue.http("POST", "/v1/sweeps", body, key)[1] for _ in range(2))
    assert (first["seed"], first["run_ids"]) == (again["seed"], again["run_ids"])
    shown = queue.cli(
        "submit", "--dry-run", "--trials", 1, "--seed", again["seed"], "-p", "lr=loguniform[1e-5:1]", "true"
    )
    assert shown.stdout.split() == queue.run(7)["command"]


def test_a_sweep_file_runs_through_every_door_and_says_what_it_passes_over(queue):
    (queue.work / "sweep.yaml").write_text(SWEEP_FILE)
    said = queue.up().cli("submit", "--sweep-file", "sweep.yaml", "--seed", 1, "--wait").stderr
    assert said.count("'target'") == 1
    assert said.index("'target'") < said.index("staged")
    assert re.fullmatch(r"--lr=0\.1\d+\n", queue.log(1))
    from_python = queue.client.sweep(sweep_file=queue.work / "sweep.yaml", seed=1)
    _, posted = queue.http("POST", "/v1/sweeps", {"sweep_file": SWEEP_FILE, "seed": 1})
    assert "'target'" in from_python.warnings[0] == posted["warnings"][0]
    assert queue.run(1)["command"] == queue.run(3)["command"] == queue.run(5)["command"]


def test_remarks_reach_the_terminal_once_and_as_text(queue):
    (queue.work / "runs.csv").write_text(",seed\n0,1\n1,2\nTotal,3\n")
    result = queue.cli("submit", "--params", "runs.csv", "-p", "x=choice(\x1b[2J])", "echo", "{sede}")
    assert result.stdout == "1\n2\n"
    assert (result.stderr.count("did you mean {seed}"), result.stderr.count("runs.csv: line 4")) == (1, 1)
    assert "\x1b" not in result.stderr
