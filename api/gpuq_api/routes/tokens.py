"""Getting and revoking tokens."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from gpuq.errors import Conflict, Forbidden
from gpuq_api.context import Json, Service
from gpuq_api.http.credentials import TokenKind
from gpuq_api.http.lazy_route import LazyRoute

router = APIRouter(prefix="/v1", tags=["service"], route_class=LazyRoute)


@dataclass(frozen=True)
class Token:
    token: str


@dataclass(frozen=True)
class Revocation:
    revoked: bool  # false if there was none


@router.post("/token", response_model=Token)
def get_token(service: Service, kind: TokenKind = TokenKind.FULL) -> Json:
    """A token that acts as the caller, and stays the same until it is revoked.

    One for a `browser` also ends when the service gives up its port. One for `metrics` reads /metrics alone.
    """
    members, caller = service.members, service.caller
    if caller.token_kind not in (TokenKind.FULL, kind):
        raise Forbidden(f"a {caller.token_kind} token gets no token of another kind: run `gpuq token`")
    full_token = members.tokens.issue(caller.account) if members and caller.account else service.token
    return Json(Token(service.credentials.derive(kind, full_token)))


@router.delete("/token", response_model=Revocation)
def revoke_token(
    service: Service, user: Annotated[str | None, Query(description="Default: the caller")] = None
) -> Json:
    if service.members is None:
        raise Conflict(
            "a private queue has one token: to change it, run `gpuq down` and delete `token` in its GPUQ_HOME"
        )
    if user not in (None, service.caller.name):
        service.caller.require_admin("revoke another's token")
        service.members.check_known(str(user))
    return Json(Revocation(service.members.tokens.revoke(service.caller.name if user is None else user)))
