"""The only code that knows Redis keys. `lua/` has one script for each verb."""

from gpuq.store.actions import Actions
from gpuq.store.backlog import Backlog
from gpuq.store.board import BoardReader
from gpuq.store.connection import Connection
from gpuq.store.election import Election
from gpuq.store.freezes import Freezes
from gpuq.store.gpus import Gpus
from gpuq.store.leases import Leases
from gpuq.store.measured.metrics import Metrics
from gpuq.store.measured.packing import Packings
from gpuq.store.measured.rungs import Rungs
from gpuq.store.messages.bus import Bus
from gpuq.store.messages.notices import Notices
from gpuq.store.messages.outbox import Outbox
from gpuq.store.people import People
from gpuq.store.runs import Runs
from gpuq.store.staging import Staging


class Store:
    def __init__(self, url: str) -> None:
        self.connection = Connection(url)
        self.runs = Runs(self.connection)
        self.staging = Staging(self.connection)
        self.actions = Actions(self.connection)
        self.board = BoardReader(self.connection)
        self.backlog = Backlog(self.connection)
        self.election = Election(self.connection)
        self.leases = Leases(self.connection)
        self.freezes = Freezes(self.connection)
        self.gpus = Gpus(self.connection)
        self.metrics = Metrics(self.connection)
        self.rungs = Rungs(self.connection)
        self.packings = Packings(self.connection)
        self.outbox = Outbox(self.connection)
        self.notices = Notices(self.connection)
        self.people = People(self.connection)
        self.bus = Bus(self.connection)

    @property
    def id(self) -> str:
        return self.connection.store_id
