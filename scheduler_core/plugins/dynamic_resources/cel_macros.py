"""Expands the CEL macros and syntax that the library lacks, and finds the attributes read.

`cel.bind` is expanded in place, which keeps it lazy. Optional fields and two-variable loops become
calls of helpers in `cel_environment`, and so does each loop's range, so that it can be charged.
"""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

MAX_DEPTH = 64
MAX_TOKENS = 20_000

_TOKEN = re.compile(
    r"""//[^\n]*
    | [bB]?[rR](?:"{3}.*?"{3} | '{3}.*?'{3} | "[^"\n]*" | '[^'\n]*')
    | [bB]?(?:"{3}(?:\\.|[^\\])*?"{3} | '{3}(?:\\.|[^\\])*?'{3})
    | [bB]?(?:"(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*')
    | (?:\d+\.\d+ | \.\d+ | \d+(?=[eE]))(?:[eE][+-]?\d+)?
    | \w+ | && | \|\| | [=!<>]= | \S""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TESTS = {"all": "all", "exists": "exists", "exists_one": "exists_one", "existsOne": "exists_one"}
_LOOPS = _TESTS | {"map": "map", "filter": "filter", "transformList": "map"}
_AFTER_OPTIONAL_MAP = {"optMap": ". first ( )", "optFlatMap": ". first ( ) . _flat ( )"}

_TEXT = r"""["']([\w./-]*)["']"""
_DOMAIN = rf"device \. (?:attributes|capacity) \. (?:_domain|_maybe) \( {_TEXT} \)"
_NAMED_READS = re.compile(
    rf"""{_DOMAIN} (?:\. _maybe \( {_TEXT} \)|\[ {_TEXT} \]|\. (\w+)\b(?! \())"""
    rf"""|(?<!\+ ){_TEXT} in {_DOMAIN}(?! [.\[])|device \. driver\b"""
)

Tokens = list[str]
_Names = Mapping[str, Tokens]


class _Group(NamedTuple):
    """The tokens between a pair of brackets."""

    opener: str
    items: list["str | _Group"]

    def arguments(self) -> list[list["str | _Group"]]:
        parts = itertools.groupby(self.items, lambda item: item == ",")
        return [list(part) for comma, part in parts if not comma]


class Expansion(NamedTuple):
    """An expression in core CEL."""

    text: str
    reads: frozenset[str] | None
    """The unqualified names of all attributes and capacities that it can see; None if any."""


def expand(expression: str) -> Expansion:
    """Raises ValueError."""
    tokens = [token for token in _TOKEN.findall(expression) if not token.startswith("//")]
    text = " ".join(_Expander().expand(_nest(tokens), {}))
    if re.search(r"\bdevice\b", re.sub(_TEXT, "", _NAMED_READS.sub("", text))):
        return Expansion(text, None)
    names = (name for found in _NAMED_READS.findall(text) for name in found[1:5])
    return Expansion(text, frozenset(filter(None, names)))


def _nest(tokens: Tokens) -> list[str | _Group]:
    open_ = [_Group("", [])]
    for token in tokens:
        if token in _CLOSERS:
            open_.append(_Group(token, []))
            open_[-2].items.append(open_[-1])
            if len(open_) > MAX_DEPTH:
                raise ValueError("the expression is nested too deeply")
        elif token not in _CLOSERS.values():
            open_[-1].items.append(token)
        elif token != _CLOSERS.get(open_.pop().opener):
            raise ValueError(f"{token!r} closes nothing")
    if len(open_) > 1:
        raise ValueError(f"{open_[-1].opener!r} is never closed")
    return open_[0].items


class _Expander:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._token_count = 0

    def expand(self, items: list[str | _Group], names: _Names) -> Tokens:
        """`names` has what each variable in scope stands for."""
        out: Tokens = []
        optional = False  # after `.?`, the rest of a chain of fields is optional too
        at = 0
        while at < len(items):
            used, new = 1, []
            match items[at : at + 4]:
                case ["cel", ".", "bind", _Group("(") as call]:
                    used, new = 4, self._bind(call, names)
                case [".", "?", str(field), *_]:
                    used, new, optional = 3, _call("_maybe", [f'"{field}"']), True
                case [".", str(method), _Group("(") as call, *_]:
                    used, new = 3, self._method(method, call, names)
                    optional = method in _AFTER_OPTIONAL_MAP
                case [".", str(field), *_]:
                    used, new = 2, _call("_maybe", [f'"{field}"']) if optional else [".", field]
                case [_Group("[", ["?", *key]), *_] if _ends_operand(out):
                    new, optional = _call("_maybe", self.expand(key, names)), True
                case [_Group("[", key), *_] if optional:
                    new = _call("_maybe", self.expand(key, names))
                case [_Group("[", key), *_] if _ends_in_domains(out):
                    new = _call("_domain", self.expand(key, names))
                case [_Group(opener, inner), *_]:
                    new = [opener, *self.expand(inner, names), _CLOSERS[opener]]
                case ["==", str(literal), *_] if literal[0] in "\"'" and _ends_operand(out):
                    new, optional = [*_call("_plain", []), "=="], False
                case [str(function), _Group("("), *_]:
                    new, optional = [function], False
                case [str(token), *_]:
                    new, optional = names.get(token, [token]), False
            self._token_count += len(new) if isinstance(items[at], str) and used == 1 else 1
            if self._token_count > MAX_TOKENS:
                raise ValueError("the expression is too long once cel.bind is expanded")
            out += new
            at += used
        return out

    def _bind(self, call: _Group, names: _Names) -> Tokens:
        match call.arguments():
            case [[str(name)], value, body]:
                tokens = self.expand(value, names)
                # A bare path stays bare, so that it still shows which attribute is read.
                if not all(map(_is_step, value)):
                    tokens = ["(", *tokens, ")"]
                return ["(", *self.expand(body, {**names, name: tokens}), ")"]
        raise ValueError("cel.bind takes a name, a value and an expression")

    def _method(self, method: str, call: _Group, names: _Names) -> Tokens:
        # A name of its own, so that the variable cannot capture a name in a bound value.
        own = f"_{next(self._numbers)}"
        match call.arguments():
            case [[str(key)], [str(value)], _, *_] if method in (*_TESTS, "transformList"):
                source, body = "_pairs", call.items[4:]
                inner = {key: [own, "[", "0", "]"], value: [own, "[", "1", "]"]}
            case [[str(name)], _, *_] if method in _LOOPS or method in _AFTER_OPTIONAL_MAP:
                source, body, inner = "_each", call.items[2:], {name: [own]}
            case _:
                return _call(method, self.expand(call.items, names))
        loop = _call(_LOOPS.get(method, "map"), [own, ",", *self.expand(body, {**names, **inner})])
        return [*_call(source, []), *loop, *_AFTER_OPTIONAL_MAP.get(method, "").split()]


def _call(method: str, arguments: Tokens) -> Tokens:
    return [".", method, "(", *arguments, ")"]


def _is_step(item: str | _Group) -> bool:
    return isinstance(item, _Group) or item == "." or (item.isidentifier() and item != "in")


def _ends_operand(tokens: Tokens) -> bool:
    last = tokens[-1] if tokens else ""
    return last in (")", "]", "}") or (last.isidentifier() and last != "in")


def _ends_in_domains(tokens: Tokens) -> bool:
    return tokens[-3:] in (["device", ".", "attributes"], ["device", ".", "capacity"])
