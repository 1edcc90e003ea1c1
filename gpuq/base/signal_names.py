"""The names of signals."""

import signal


def find(text: str) -> signal.Signals | None:
    """The signal that `USR1`, `sigusr1` or `10` names."""
    wanted = text.upper().removeprefix("SIG")
    by_number = (each for each in signal.Signals if str(each.value) == wanted)
    return signal.Signals.__members__.get(f"SIG{wanted}") or next(by_number, None)
