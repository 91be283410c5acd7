"""The exceptions that bad or incomplete input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Unusable input, with the file, object and field where they are known."""

    def __init__(self, problem: str, *, file: str = "", obj: str = "", field: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.file = file
        self.obj = obj
        self.field = field

    def within(self, *, file: str = "", obj: str = "", field: str = "") -> "InputError":
        """A copy with the outer location added. `field` becomes a prefix of the inner field."""
        kept = isinstance(self, NotJudgedError | UnknownValueError | ForbiddenError)
        return (type(self) if kept else InputError)(
            self.problem,
            file=self.file or file,
            obj=self.obj or obj,
            field=".".join(part for part in (field, self.field) if part),
        )

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.obj, self.field, self.problem) if part)


class NotJudgedError(InputError):
    """The input is valid, but too much of the cluster is missing from it to answer."""


class ForbiddenError(InputError):
    """The object is valid, but admission would refuse it in this cluster."""


class UnknownValueError(InputError):
    """A value that is not the author's mistake: redacted, or from a later Kubernetes."""


@contextmanager
def located(*, file: str = "", obj: str = "", field: str = "") -> Iterator[None]:
    """Adds this location to any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise error.within(file=file, obj=obj, field=field) from None
