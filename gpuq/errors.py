"""The errors that users see. Each message names the cause and, where there is one, the remedy."""


class GpuqError(Exception):
    status = 500


class Unauthorized(GpuqError):
    status = 401


class NotFound(GpuqError):
    status = 404


class Conflict(GpuqError):
    """The request is well formed, but not possible in the present state."""

    status = 409


class TooLarge(GpuqError):
    status = 413


class InvalidRequest(GpuqError):
    status = 422


class Unavailable(GpuqError):
    """The service or its store can't be reached. Trying again later may work."""

    status = 503


class WrongStore(GpuqError):
    """Redis answers, but does not hold a store that this process may use."""

    status = 503


class NoStore(WrongStore):
    """Redis has lost the store that it held."""


def from_status(status: int, detail: str) -> GpuqError:
    kinds = (Unauthorized, NotFound, Conflict, TooLarge, InvalidRequest, Unavailable)
    return next((kind for kind in kinds if kind.status == status), GpuqError)(detail)
