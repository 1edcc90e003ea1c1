"""srun inside a job, and srun and salloc outside one."""

import os
import select
import subprocess

from tests.support.queue import GPUQ, eventually

TELL = "sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $CUDA_VISIBLE_DEVICES'"


def test_tasks_get_ranks_and_the_gpus_that_the_binding_says(queue, sbatch, lines):
    queue.up(4)
    text = f"""
        #SBATCH --gpus=4 --ntasks=2
        export CUDA_VISIBLE_DEVICES=all
        srun -l {TELL} > all
        srun -n4 --gpus-per-task=1 -o each/%t {TELL}
        srun -n8 -u --gpu-bind=single:2 -o pairs {TELL}
        srun --gpus=5 true
        srun -e errors sh -c 'echo $SLURM_PROCID >&2; exit $((SLURM_PROCID * 3))'
    """
    sbatch(text, "--wait", status=3)
    assert sorted(lines("all")) == ["0: 0 0 2 0,1,2,3", "1: 1 1 2 0,1,2,3"]
    assert [lines(f"each/{task}") for task in range(4)] == [[f"{task} {task} 4 {task}"] for task in range(4)]
    assert [line.split()[-1] for line in sorted(lines("pairs"))] == list("00112233")
    assert sorted(lines("errors")) == ["0", "1"]
    assert "the step asks for 5 GPUs, and its job has 4" in lines("slurm-1.out")[0]
    assert "task 1: Exited with exit code 3" in lines("slurm-1.out")[1]
    assert "7 7 8 3" in queue.log(1)


def test_background_steps_get_different_gpus_and_wait_for_one(queue, sbatch):
    queue.up(3)
    queue.started(queue.post(queue.gated()))
    step = " ".join(queue.gated())
    run_id = sbatch(f"#SBATCH -G2\nfor i in 1 2 3 4; do srun -n1 --gres=gpu:1 {step} & done\nwait")
    eventually(lambda: len(queue.ledger()) == 3)
    assert sorted(entry["mask"] for entry in queue.ledger()) == ["0", "1", "2"]
    queue.open_gate(run_id)
    queue.until(run_id, "completed")
    assert len(queue.ledger()) == 9
    assert queue.most_at_once() == {"0": 1, "1": 1, "2": 1}


def test_a_failed_task_ends_the_others_if_asked(queue, sbatch):
    queue.up()
    sbatch("srun -K -n2 sh -c '[ $SLURM_PROCID = 0 ] || sleep 600; exit 1'", "--wait", status=143)
    assert "task 1: Terminated" in queue.log(1)


def test_signals_reach_tasks_once_and_their_last_words_reach_the_log(queue, sbatch, lines):
    queue.up()
    (queue.work / "task.py").write_text(
        "import os, signal, time\n"
        "for number in signal.SIGUSR1, signal.SIGTERM:\n"
        "    signal.signal(number, lambda number, _: print(signal.Signals(number).name))\n"
        "print('ready')\n"
        "while not os.path.exists('go'): time.sleep(0.02)\n"
        "print('saved')\n"
    )
    sbatch("srun python task.py\necho never", "--no-requeue")
    eventually(lambda: lines("slurm-1.out") == ["ready"])
    assert "--no-requeue" in queue.cli("scontrol", "requeue", 1, status=1).stderr
    queue.cli("scancel", 1, "--signal", "USR1")
    eventually(lambda: "SIGUSR1" in lines("slurm-1.out"))
    queue.cli("scancel", 1)
    eventually(lambda: "SIGTERM" in lines("slurm-1.out"))
    assert queue.cli("squeue", "-ho", "%t").stdout == "CG\n"
    (queue.work / "go").touch()
    queue.until(1, "cancelled")
    assert queue.log(1).split() == ["ready", "SIGUSR1", "SIGTERM", "saved"]


def test_outside_a_job_srun_and_salloc_wait_for_gpus(queue):
    queue.up(2)
    queue.started(queue.post(queue.gated()))
    waiting = queue.spawn(*GPUQ, "srun", "-n2", "--gpus-per-task=1", "-l", "printenv", "CUDA_VISIBLE_DEVICES")
    eventually(lambda: "waiting for 2 GPUs" in waiting.output.read_text())
    queue.open_gate(1)
    assert waiting.wait(60) == 0
    assert sorted(waiting.output.read_text().splitlines()[-2:]) == ["0: 0", "1: 1"]

    assert queue.cli("srun", "-G1", "sh", "-c", "cat; exit 4", input="piped", status=4).stdout == "piped"
    result = queue.cli("salloc", "-G2", "-n2", "sh", input="srun printenv SLURM_JOB_ID; squeue -ho %i")
    assert result.stdout.split() == ["4"] * 3


def test_srun_gives_a_shell_the_terminal(queue):
    queue.up()
    ours, theirs = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    shell = queue.spawn(*GPUQ, "srun", "--gres=gpu:1", "--pty", "bash", "--norc", env={"PS1": "ready> "}, **streams)
    shown = bytearray()

    def shows(text):
        shown.extend(os.read(ours, 4096) if select.select([ours], [], [], 0)[0] else b"")
        return text in shown

    eventually(lambda: shows(b"ready> "))
    os.write(ours, b"sh -c 'echo on$CUDA_VISIBLE_DEVICES; exec sleep 600'\n")
    eventually(lambda: shows(b"on0"))
    shown.clear()
    os.write(ours, b"\x03")
    eventually(lambda: shows(b"ready> "))
    os.write(ours, b"exit 5\n")
    assert shell.wait(60) == 5
    os.close(ours)
    os.close(theirs)


def test_bare_commands_exist_only_in_the_directory_that_slurm_bin_prints(queue):
    directory = queue.cli("slurm-bin").stdout.strip()
    names = {"sbatch", "srun", "salloc", "squeue", "sacct", "sinfo", "scancel", "scontrol"}
    assert set(os.listdir(directory)) == names
    found = subprocess.run([f"{directory}/scontrol", "show", "hostnames", "n[1-2]"], capture_output=True, text=True)
    assert found.stdout == "n1\nn2\n"
    [run_id] = queue.up().submit("--wait", "--", "env")
    assert "SLURM" not in queue.log(run_id)
    assert directory not in queue.log(run_id)
