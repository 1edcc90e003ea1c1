"""Failures as the frameworks and their launchers word them."""

import pytest

from gpuq.logs.diagnosis import diagnose
from gpuq.views import Cause

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 23.64 GiB"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
BUG = "ValueError: bad shape"
INIT = "RuntimeError: CUDA error: initialization error"
NO_DRIVER = "RuntimeError: CUDA driver initialization failed, you might not have a CUDA gpu."
CUINIT = "2025-04-01 15:24:15.884097: E xla/stream_executor/cuda/cuda_driver.cc:152] failed call to cuInit: "
NO_DEVICE = CUINIT + "CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected"
XLA = "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: "
TF = "tensorflow.python.framework.errors_impl."
TF_OOM = "OOM when allocating tensor with shape[128,3] and type float on /job:localhost/replica:0/task:0/device:"
CALLED = "subprocess.CalledProcessError: Command '['python', 'train.py']' returned non-zero exit status 1."
PEER = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [127.0.0.1]:4242"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def traceback(error, prefix="", source="step()"):
    frames = f'  File "/code/train.py", line 9, in main\n    {source}\n    ^^^^^^\n' * 25
    return "".join(f"{prefix}{line}\n" for line in f"Traceback (most recent call last):\n{frames}{error}".split("\n"))


def steps(count):
    return "".join(f"step {step} loss 0.3\n" for step in range(count))


TORCHRUN = (
    "W0101 12:00:00.000000 7 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 9 closing signal\n"
    + traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
    + "=====\ntrain.py FAILED\n-----\nFailures:\n  <NO_OTHER_FAILURES>\n-----\nRoot Cause (first observed failure):\n"
    + "[0]:\n  rank      : 0 (local_rank: 0)\n  exitcode  : 1 (pid: 8)\n  error_file: <N/A>\n=====\n"
)
VLLM = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
IGNORED = "Exception ignored in: <function _MultiProcessingDataLoaderIter.__del__ at 0x7f>\n"

LAUNCHERS = {
    "none": traceback,
    "accelerate": lambda error: traceback(error) + traceback(CALLED),
    "torchrun": lambda error: traceback(error, "[rank0]: ") + TORCHRUN,
    "torchrun under accelerate": lambda error: traceback(error) + TORCHRUN + traceback(CALLED),
    "torchrun, others go on": lambda error: traceback(error, "[rank1]: ") + steps(60) + TORCHRUN,
    "torchrun, peers lose it": lambda error: traceback(error) + traceback(PEER) * 7 + TORCHRUN,
    "torchrun, others fail later": lambda error: (
        traceback(error, "[rank3]: ")
        + "".join(traceback("RuntimeError: CUDA error: unknown error", f"[rank{rank}]: ") for rank in range(4, 20))
        + TORCHRUN
    ),
    "spawn": lambda error: (
        traceback("torch.multiprocessing.spawn.ProcessRaisedException: ")
        + "\n-- Process 0 terminated with the following error:\n"
        + traceback(error)
    ),
    "deepspeed": lambda error: (
        traceback(error, "[rank0]: ")
        + "[2025-01-01 12:00:00,000] [INFO] [launch.py:319:sigkill_handler] Killing subprocess 8\n"
        + "[2025-01-01 12:00:00,000] [ERROR] [launch.py:325:sigkill_handler] ['python'] exits with return code = 1\n"
    ),
    "vllm": lambda error: traceback(error, "ERROR 05-23 09:31:47 [core.py:396] ") + traceback(VLLM),
    "vllm serve": lambda error: (
        traceback(error, "(EngineCore_DP0 pid=17374) ERROR 09-28 15:47:24 [core.py:718] ")
        + traceback(VLLM, "(APIServer pid=6143) ")
    ),
    "srun -l": lambda error: traceback(error, " 1: ") + traceback(PEER, " 0: "),
    "ignored at exit": lambda error: traceback(error) + IGNORED + traceback("AttributeError: no 'path'"),
    "a thread at exit": lambda error: traceback(error) + "Exception in thread Thread-2:\n" + traceback("EOFError"),
    "wandb": lambda error: traceback(error) + "wandb:   loss 0.3\n" * 80,
    "a script": lambda error: traceback(error) + "Error: training failed\n",
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log").write_text(f"epoch 1\n{text}\n")
        return diagnose(tmp_path / "log", **options)

    return read


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize(
    ("error", "cause"), [(OOM, Cause.OUT_OF_MEMORY), (ECC, Cause.DEVICE_ERROR), (BUG, Cause.EXCEPTION)]
)
def test_the_first_real_error_counts_under_any_launcher(read, launcher, error, cause):
    assert read(LAUNCHERS[launcher](error)) == (cause, error)


WORDINGS = {
    Cause.OUT_OF_MEMORY: [
        "torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB",
        "RuntimeError: CUDA error: out of memory",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        'RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "/pytorch/c10/cuda/CUDACachingAllocator.cpp":1016',
        XLA + "Out of memory while trying to allocate 7406166528 bytes.",
        XLA + "Failed to allocate request for 2.99GiB (3206250496B) on device ordinal 0",
        "RuntimeError: Resource exhausted: Out of memory while trying to allocate 24 bytes.",
        TF + "ResourceExhaustedError: " + TF_OOM + "GPU:0 by allocator GPU_0_bfc",
        TF + "ResourceExhaustedError: failed to allocate memory [Op:AddV2]",
        TF + "InternalError: Failed copying input tensor in order to run _EagerConst: Dst tensor is not initialized.",
        "ValueError: No available memory for the cache blocks. Try increasing `gpu_memory_utilization`",
        "ValueError: Free memory on device (3.22/4.0 GiB) on startup is less than desired GPU memory utilization",
        "RuntimeError: No executable batch size found, reached zero.",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000,000,000 bytes",
    ],
    Cause.INVALID_DEVICE: ["RuntimeError: CUDA error: invalid device ordinal"],
    Cause.DEVICE_ERROR: [
        "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable",
        "RuntimeError: No CUDA GPUs are available",
        "RuntimeError: CUDA unknown error - this may be due to an incorrectly set up environment",
        NO_DRIVER,
    ],
    Cause.EXCEPTION: [
        "ConnectionError: dataset server busy or unavailable",
        "OSError: storage DEVICE_UNAVAILABLE",
        "OSError: uncorrectable ECC error on /dev/nvme0",
        "RuntimeError: CUDA error: device-side assert triggered",
        "RuntimeError: Cannot re-initialize CUDA in forked subprocess.",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 8000000000 bytes.",
        "google.api_core.exceptions.ResourceExhausted: 429 Quota exceeded",
        TF + "ResourceExhaustedError: " + TF_OOM + "CPU:0 by allocator cpu",
        "StopIteration",
        INIT,
        CALLED,
    ],
}


@pytest.mark.parametrize(("cause", "error"), [(cause, error) for cause in WORDINGS for error in WORDINGS[cause]])
def test_an_error_is_known_by_its_words(read, cause, error):
    assert read(traceback(error)) == (cause, error)


@pytest.mark.parametrize("line", [TF_OOM + "GPU:0 by allocator GPU_0_bfc", "failed to allocate memory"])
def test_tensorflow_gives_the_cause_far_below_its_headline(read, line):
    frames = '  File "/code/train.py", line 9, in main\n\n' * 60
    error = f"{TF}ResourceExhaustedError: Graph execution error:\n\nDetected at node conv\n{frames}{line}\n\t [[conv]]"
    assert read(traceback(error)) == (Cause.OUT_OF_MEMORY, line)


@pytest.mark.parametrize("error", [INIT, NO_DRIVER])
def test_cuda_in_a_forked_data_loader_is_the_runs_own_fault(read, error):
    caught = traceback("RuntimeError: Caught RuntimeError in DataLoader worker process 0.")
    assert read(f"{caught}Original {traceback(error)}") == (Cause.EXCEPTION, error)


def test_a_data_loader_that_aborts_is_the_runs_own_fault(read):
    aborted = (
        "terminate called after throwing an instance of 'c10::Error'\n  what():  CUDA error: initialization error\n"
    )
    killed = traceback("RuntimeError: DataLoader worker (pid 30) is killed by signal: Aborted.")
    text = aborted + "frame #0: c10::Error::Error\n" * 60 + killed
    assert read(text) == (Cause.EXCEPTION, "CUDA error: initialization error")


def test_a_run_without_a_gpu_accuses_none(read):
    assert read(NO_DEVICE) == (Cause.DEVICE_ERROR, NO_DEVICE)
    assert read(f"{NO_DEVICE}\nno data", has_gpu=False) == (None, "no data")
    for error in ("RuntimeError: No CUDA GPUs are available", XLA + "Out of memory allocating 8000000000 bytes."):
        assert read(traceback(error), has_gpu=False) == (Cause.EXCEPTION, error)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CUDA out of memory, halving the batch\n" + traceback(BUG), (Cause.EXCEPTION, BUG)),
        (traceback(OOM) + "halving the batch\n" + traceback(BUG), (Cause.EXCEPTION, BUG)),
        (traceback(ECC, "[rank1]: ") + steps(50) + traceback(BUG, "[rank0]: ") + TORCHRUN, (Cause.EXCEPTION, BUG)),
        (traceback(ECC) + steps(200) + traceback(CALLED), (Cause.EXCEPTION, CALLED)),
        (traceback(OOM) + steps(50) + "diverged", (None, "diverged")),
        (f"{NO_DEVICE}\n{traceback(BUG)}", (Cause.EXCEPTION, BUG)),
        (CUINIT + "UNKNOWN ERROR (303)\nno data", (None, "no data")),
        (traceback(CALLED, source='run(check, fail_on="CUDA out of memory")'), (Cause.EXCEPTION, CALLED)),
        (IGNORED + traceback(ECC) + "no data", (None, "no data")),
    ],
    ids=range(9),
)
def test_what_the_program_survived_is_not_the_cause(read, text, expected):
    assert read(text) == expected


def test_a_chain_is_read_from_its_start_and_named_by_its_end(read):
    assert read(traceback(OOM) + HANDLING + traceback(BUG)) == (Cause.OUT_OF_MEMORY, OOM)
    assert read(traceback("KeyError: 'x'") + HANDLING + traceback(BUG)) == (Cause.EXCEPTION, BUG)


@pytest.mark.parametrize("after", ["", traceback(CALLED), "Error: it failed"], ids=["alone", "launched", "in a script"])
def test_a_program_without_tracebacks_is_understood(read, after):
    line = "ggml_backend_cuda_buffer_type_alloc_buffer: CUDA error: out of memory"
    assert read(f"{line}\n{after}") == (Cause.OUT_OF_MEMORY, line)


def test_without_an_error_the_evidence_is_the_last_line(read):
    assert read("usage: train.py") == (None, "usage: train.py")
