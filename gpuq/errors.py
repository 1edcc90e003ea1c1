"""The errors that users see. Each message names the cause and, where there is one, the remedy.

`status` and `code` are what the HTTP API answers with.
"""


class GpuqError(Exception):
    status = 500
    code = "error"


class Unauthorized(GpuqError):
    status = 401
    code = "unauthorized"


class Forbidden(GpuqError):
    """On a shared queue: the caller is known, and may not do this."""

    status = 403
    code = "forbidden"


class NotFound(GpuqError):
    status = 404
    code = "not_found"


class Conflict(GpuqError):
    """The request is well formed, but not possible in the present state."""

    status = 409
    code = "conflict"


class TooLarge(GpuqError):
    status = 413
    code = "too_large"


class InvalidRequest(GpuqError):
    status = 422
    code = "invalid_request"


class TooManyRequests(GpuqError):
    """On a shared queue: the caller has too much under way at once."""

    status = 429
    code = "too_many_requests"


class Unavailable(GpuqError):
    """The service or its store can't be reached. Trying again later may work."""

    status = 503
    code = "unavailable"


class StoreUnavailable(Unavailable):
    """Redis does not answer, or refuses writes."""

    code = "store_unavailable"


class OutcomeUnknown(Unavailable):
    """The request may have taken effect, in whole or in part. After any other error it has changed nothing."""

    code = "outcome_unknown"


class WrongStore(GpuqError):
    """Redis answers, but does not hold a store that this process may use."""

    status = 503
    code = "wrong_store"


class NoStore(WrongStore):
    """Redis has lost the store that it held."""


_BY_CODE = {kind.code: kind for kind in (StoreUnavailable, OutcomeUnknown)}
_BY_STATUS: dict[int, type[GpuqError]] = {
    kind.status: kind
    for kind in (Unauthorized, Forbidden, NotFound, Conflict, TooLarge, InvalidRequest, TooManyRequests, Unavailable)
}


def from_status(status: int, detail: str, code: str | None = None) -> GpuqError:
    """The error that an HTTP reply stands for."""
    error = (_BY_CODE.get(code or "") or _BY_STATUS.get(status, GpuqError))(detail)
    error.code = code or error.code
    return error
