"""A store with a scheduler, and workers that only make their calls."""

from gpuq.model import Claim, Host, Outcome, Row, RunOptions, Submission
from gpuq.scheduler import Scheduler
from gpuq.scheduling.verdict import judge
from gpuq.store.actions import Action
from gpuq.store.election import Candidate
from gpuq.store.jobs import Jobs
from gpuq.store.leases import Finish
from gpuq.store.staging import Batch, Key
from gpuq.views import Cause, State
from tests.support.model import stored_gpu

GPUS = [stored_gpu(number) for number in range(3)]


class Bench:
    def __init__(self, store):
        self.store = store
        self.scheduler = Scheduler(store, Jobs(store.connection), GPUS[0])
        for gpu in GPUS:
            store.gpus.register(gpu, Host("a", 2))
        store.election.stand(Candidate("first", GPUS[0].key, "a", 1))

    def stage(self, count=1, priority=0, hold=False, **options):
        batch = Batch(Submission(RunOptions(["true"], **options), ""), [Row()] * count, [], priority, hold=hold)
        return self.store.staging.stage(batch, Key.unique()).first

    def place(self):
        while self.scheduler.round("first", check_workers=True):
            pass
        return sorted(self.store.board.read().leases, key=lambda lease: lease.id)

    def claim(self, lease):
        return self.store.leases.claim(lease.id, Claim("record", "boot", "home", "/"))[0]

    def end(self, lease, outcome):
        assignment = self.claim(lease)
        verdict = judge(assignment.run, assignment.lease, outcome, assignment.gpus)
        assert self.store.leases.finish(assignment, verdict, assignment.gpus) is Finish.DONE

    def run_in(self, state):
        run = self.stage(hold=state is State.HELD)
        if state is State.CANCELLED:
            self.store.actions.apply(Action.CANCEL, [run], None)
        elif state not in (State.STAGED, State.HELD):
            (lease,) = self.place()
            self.claim(lease)
            if state.has_ended:
                self.end(lease, Outcome(Cause.EXIT_CODE if state is State.FAILED else None))
        assert self.state(run) is state
        return run

    def state(self, run):
        return self.store.runs.get(run).state
