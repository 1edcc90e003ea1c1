"""The kinds of token. A browser and Prometheus go on sending theirs to whoever has the port, so each gets a lesser one.

A lesser token is derived from a full one. So nothing is stored for it, and it ends when the full one is revoked.
"""

import enum
import hmac
from collections.abc import Iterable
from dataclasses import dataclass, field

TOKEN_BYTES = 32


class TokenKind(enum.StrEnum):
    FULL = "full"
    BROWSER = "browser"  # good only while gpuq has held its port without a break
    METRICS = "metrics"  # reads /metrics and nothing else


@dataclass(frozen=True)
class Credential:
    kind: TokenKind
    full_token: str = field(repr=False)


class Credentials:
    def __init__(self, port_secret: bytes) -> None:
        self._port_secret = port_secret
        self.prometheus_sent_full_token = False

    def derive(self, kind: TokenKind, full_token: str) -> str:
        if kind is TokenKind.FULL:
            return full_token
        purpose = kind.encode() + (self._port_secret if kind is TokenKind.BROWSER else b"")
        return f"{kind}-{hmac.digest(full_token.encode(), purpose, 'sha256').hex()}"

    def recognize(self, token: str, full_tokens: Iterable[str]) -> Credential | None:
        """Finds the full token that this one is, or was derived from."""
        kinds = [kind for kind in TokenKind if kind is TokenKind.FULL or token.startswith(f"{kind}-")]
        for full_token in full_tokens:
            for kind in kinds:
                if hmac.compare_digest(token.encode(), self.derive(kind, full_token).encode()):
                    return Credential(kind, full_token)
        return None

    @property
    def warnings(self) -> list[str]:
        if not self.prometheus_sent_full_token:
            return []
        return [
            "Prometheus sends a token that can run commands, and would send it to whoever took this port: "
            "give it the one from `gpuq token --metrics`"
        ]
