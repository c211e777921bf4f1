"""What gauge fields and transformations share: an array, on the host or on a GPU."""

import sys
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gaugefix.api.arrays import colour_matrices
from gaugefix.api.foreign import unwrapped
from gaugefix.errors import FieldError, SettingsError
from gaugefix.formats import Metadata
from gaugefix.kernels.arrays import copied_beside, on_device, on_host, where_it_lies
from gaugefix.kernels.backend import Backend
from gaugefix.kernels.fields import Array
from gaugefix.lattice.even_odd import is_even_odd, to_even_odd, to_lexicographic
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.streaming import AnyLinks, StreamedLinks
from gaugefix.options import require_choice

H = TypeVar("H", bound="Held")


class Held:
    """Colour matrices on a lattice, in an array on the host or on a GPU."""

    _what: ClassVar[str]
    _are_links: ClassVar[bool]

    def __init__(
        self,
        values: ArrayLike,
        lattice: Any,
        precision: int | None,
        metadata: Metadata | None,
    ) -> None:
        # The shapes of links and of a transformation in another dimension can be the same.
        if isinstance(values, Held) and values._what != self._what:
            raise FieldError(f"{self._what} is needed, and this is {values._what}")
        given = unwrapped(values, self._are_links, lattice)
        self._array, self.lattice = colour_matrices(
            given.values, self._are_links, self._what, given.lattice
        )
        self._as_given, self._wrap = maker_of(given.values), given.wrap
        self.precision, self.metadata = precision or given.precision, metadata or Metadata()
        self.lattice.comm.require_same({"precision": self.precision})
        require_choice("precision", self.precision, (32, 64))
        with self.lattice.comm.together():  # only one rank may have been given any
            if not isinstance(self.metadata, Metadata):
                raise SettingsError(
                    "`metadata` must be another field's, or a gaugefix.formats.Metadata(keys=...), "
                    f"not a {type(metadata).__name__}"
                )

    @property
    def extents(self) -> tuple[int, ...]:
        """(x, y, z, t), of the whole lattice."""
        return self.lattice.extents

    @property
    def colours(self) -> int:
        """The N of SU(N)."""
        return int(self._array.shape[-1])

    @property
    def device(self) -> str:
        """Where the matrices lie: "cpu" or "cuda"."""
        return "cuda" if on_device(self._array) else "cpu"

    @property
    def array(self) -> Any:
        """This rank's matrices, as the kind of array that was given, or as a `LatticeGauge`.

        It is not a copy, except for GPT's list of lattices.
        """
        array = self._array if self._as_given is None else self._as_given(self._array)
        return array if self._wrap is None else self._wrap(array)

    def to_numpy(self) -> Array:
        """This rank's matrices themselves, or a copy if they lie on a GPU or in even-odd order."""
        return in_our_order(self.lattice, on_host(self._array))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Any:
        if copy is False and self.device != "cpu":
            raise ValueError("the matrices lie on a GPU, so NumPy needs a copy")
        if copy is False and is_even_odd(self._array):
            raise ValueError("the links lie in even-odd order, so NumPy needs a copy")
        return np.array(self.to_numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        if options.get("copy") is False and is_even_odd(self._array):
            raise BufferError("the links lie in even-odd order, so DLPack needs a copy")
        return in_our_order(self.lattice, self._array).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def matrices_of(held: Held, backend: Backend | None = None) -> Array:
    """As NumPy's or CuPy's array: in their own order, where they lie or where `backend` works."""
    return held._array if backend is None else backend.adopt(held._array)


def links_of(held: Held, backend: Backend) -> AnyLinks:
    """As `matrices_of`, for a field of the command's, whose links may be streamed."""
    links: AnyLinks = held._array
    return links.on(backend) if isinstance(links, StreamedLinks) else backend.adopt(links)


def in_our_order(lattice: Lattice, array: Array) -> Array:
    return to_lexicographic(array, lattice.origin) if is_even_odd(array) else array


def ordered_like(model: Array, lattice: Lattice, array: Array) -> Array:
    """Links in the order of `model`, copied only if need be."""
    if is_even_odd(model) and not is_even_odd(array):
        return to_even_odd(array, lattice.origin)
    return array if is_even_odd(model) else in_our_order(lattice, array)


def placed_like(model: Held, array: Array, backend: Backend) -> Array:
    if lie_together(array, model._array):
        return array
    backend.wait()
    with backend.meter.transferring(), where_it_lies(model._array):
        return copied_beside(model._array, on_host(array))


def copy_into(target: Array, array: Array, backend: Backend) -> None:
    """Between the host and a GPU it goes a direction at a time, so as to need little memory."""
    backend.wait()
    with where_it_lies(target):
        if lie_together(target, array):
            target[...] = array
        else:
            with backend.meter.transferring():
                for mu in range(len(array)):
                    target[mu] = copied_beside(target, on_host(array[mu]))
    backend.wait()


def lie_together(a: Array, b: Array) -> bool:
    return gpu_of(a) == gpu_of(b)


def of_the_same_kind(model: Held, made: H) -> H:
    made._as_given = model._as_given
    if made._are_links == model._are_links:
        made._wrap = model._wrap
    return made


def gpu_of(array: Any) -> int | None:
    return int(array.device.id) if on_device(array) else None


def maker_of(values: Any) -> Callable[[Array], Any] | None:
    """The `from_dlpack` of another library whose array this is."""
    if isinstance(values, Held):
        return values._as_given
    if isinstance(values, np.ndarray) or on_device(values) or not hasattr(values, "__dlpack__"):
        return None
    if hasattr(values, "__array_namespace__"):
        return getattr(values.__array_namespace__(), "from_dlpack", None)
    return getattr(sys.modules.get(type(values).__module__.partition(".")[0]), "from_dlpack", None)
