"""A job never empties a file that holds another attempt's output, or another queue's."""


def test_a_job_keeps_the_output_of_its_earlier_attempts_and_of_its_namesakes(queue, sbatch, lines):
    queue.up()
    (queue.work / "slurm-1.out").write_text("of a cluster's job 1\n")
    (queue.work / "errors").write_text("of an earlier job\n")
    script = """
        echo "try $GPUQ_ATTEMPT"; echo "error $GPUQ_ATTEMPT" >&2
        [ "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; exec sleep 600; }
    """
    queue.until(sbatch(script, "--error=errors"), "completed")
    assert lines("slurm-1.out") == ["of a cluster's job 1", "try 1", "try 2"]
    assert [line for line in lines("errors") if line != "Terminated"] == ["error 1", "error 2"]
    assert "cluster" not in queue.log(1)


def test_a_job_that_asks_to_truncate_does(queue, sbatch, lines):
    (queue.work / "slurm-1.out").write_text("old\n")
    queue.up().until(sbatch("echo new", "--open-mode=truncate"), "completed")
    assert lines("slurm-1.out") == ["new"]
