"""What a model says of itself."""

from dataclasses import dataclass
from typing import Any

from ortolan._elements import ELEMENTS, Element
from ortolan._enums import Kind


@dataclass(frozen=True)
class Declared:
    kind: Kind
    element: Element  # of a tensor, or of a map's keys
    shape: list[int | str | None]
    inner: "Declared | None"

    @staticmethod
    def of(described: tuple[Any, ...]) -> "Declared":
        kind, element, shape, inner = described
        return Declared(Kind(kind), ELEMENTS[element], shape, inner and Declared.of(inner))

    def __str__(self) -> str:
        if self.kind == Kind.MAP:
            return f"map({self.element.name},{self.inner})"
        return f"{'seq' if self.kind == Kind.SEQUENCE else self.kind.name.lower()}({self.inner or self.element.name})"


class NodeArg:
    """An input or output. A dimension is a size, a name or None."""

    def __init__(self, name: str, declared: Declared) -> None:
        self.name, self._declared = name, declared

    @property
    def type(self) -> str:
        return str(self._declared)

    @property
    def shape(self) -> list[Any]:
        own = self._declared
        return list((own.inner if own.inner and own.kind == Kind.OPTIONAL else own).shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
