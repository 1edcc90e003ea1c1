from tests.chaos.chaos_freezing import GPU_MIB, FreezingChaos
from tests.support.cuda import Cuda, build_cuda_stand_in


def test_a_training_loses_no_step_when_gpuq_is_killed_amid_its_freeze_and_its_thaw(machine, make_queue, tmp_path):
    cuda = Cuda(machine.add(1, total=GPU_MIB), build_cuda_stand_in(tmp_path))
    chaos = FreezingChaos(make_queue(machine).up(0), cuda)
    chaos.strike("checkpointing", "worker")
    chaos.strike("restoring", "all")
    chaos.finish()
