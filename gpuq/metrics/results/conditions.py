"""`--where`: conditions on a run's parameters and metrics."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from gpuq.errors import InvalidRequest

OBJECTIVE = "objective"
CODE = "code"

_FORM = re.compile(r"([^<>=!]+)(<=|>=|!=|==|=|<|>)(.*)", re.DOTALL)
_ORDERS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def number_in(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


@dataclass(frozen=True)
class RunCondition:
    name: str
    sign: str
    text: str
    number: float | None

    @classmethod
    def parse(cls, expression: str) -> "RunCondition":
        found = _FORM.fullmatch(expression)
        if not found or not found[1].strip():
            raise InvalidRequest(f"{expression[:60]!r} is no condition: write lr=0.1, or in quotes 'val_loss<0.3'")
        condition = cls(found[1].strip(), found[2], found[3].strip(), number_in(found[3]))
        if condition.sign in _ORDERS and condition.number is None:
            raise InvalidRequest(f"{expression[:60]!r} compares with {condition.text[:40]!r}, which is not a number")
        return condition

    def holds(self, params: Mapping[str, str], metrics: Mapping[str, float | None], objective: float | None) -> bool:
        """Whether a run meets the condition. One that lacks the name never does. Numbers compare by value."""
        if self.name in params:
            text, number = params[self.name], number_in(params[self.name])
        elif self.name in metrics:
            text, number = "nan" if metrics[self.name] is None else "", metrics[self.name]
        elif self.name == OBJECTIVE and objective is not None:
            text, number = "", objective
        else:
            return False
        if self.sign in _ORDERS:
            return number is not None and self.number is not None and _ORDERS[self.sign](number, self.number)
        is_equal = text == self.text or (number is not None and number == self.number)
        return not is_equal if self.sign == "!=" else is_equal

    def holds_of_code(self, params: Mapping[str, str], code: str | None) -> bool:
        """Whether the code's id has the prefix. A parameter called `code` comes first."""
        if CODE in params:
            return self.holds(params, {}, None)
        if code is None or not self.text or self.sign in _ORDERS:
            return False
        return code.startswith(self.text.lower()) != (self.sign == "!=")
