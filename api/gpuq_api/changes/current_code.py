"""`gpuq set --current-code`: reading each directory's code once, however many runs are to get it."""

import functools
from dataclasses import dataclass, replace

from gpuq.errors import InvalidRequest
from gpuq.model import StoredSource, Submission
from gpuq.source import source_of
from gpuq.source.snapshot import about_absolute_paths
from gpuq.wire.options import stored_source
from gpuq.wire.requests import RunSpec, Source
from gpuq_api.context import Context
from gpuq_api.submit.intake import READ_CODE_S

NO_SNAPSHOT = "a run with no --snapshot runs the code as it is when it starts, with or without --current-code"

# These tell which editable installs a snapshot has to freeze.
_VARIABLES = ("PATH", "PYTHONPATH")


@dataclass(frozen=True)
class Code:
    source: StoredSource
    archive: str | None


class CurrentCode:
    def __init__(self, service: Context) -> None:
        self.warnings: list[str] = []
        self._service = service
        self._read_once = functools.cache(self._read)

    def of(self, submission: Submission, env: dict[str, str]) -> Code | None:
        """The code in the runs' directory, frozen if theirs was. None if there is no code."""
        options = submission.options
        if not options.snapshot:
            self._warn(NO_SNAPSHOT)
        program = "" if options.shell or not options.command else options.command[0]
        variables = tuple((name, env[name]) for name in _VARIABLES if name in env)
        found = options.cwd and self._read_once(submission.member, options.cwd, options.snapshot, program, variables)
        if not found or not (source := stored_source(found)):
            return None
        if options.snapshot:
            warnings = [*source.warnings, *about_absolute_paths(options.command, source.root)]
            source = replace(source, warnings=tuple(dict.fromkeys(warnings)))
        for warning in source.warnings:
            self._warn(warning)
        return Code(source, found.archive)

    def _read(
        self, member: str | None, cwd: str, snapshot: bool, program: str, variables: tuple[tuple[str, str], ...]
    ) -> Source | None:
        spec = RunSpec([program], cwd=cwd, snapshot=snapshot, env=dict(variables))
        try:
            return self._service.owner(member).calling(source_of, READ_CODE_S)(spec)
        except OSError as error:
            raise InvalidRequest(f"the code in {cwd} can't be read: {error}") from None

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < 10:
            self.warnings.append(warning)
