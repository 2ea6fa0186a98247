"""The `python` step: loads a user's function, lends it each frame, and stores what it returns."""

import importlib.util
import io
import itertools
import sys
import traceback
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from . import _dlpack, _native
from ._errors import InputError, StreamError
from ._layout import Layout
from ._loans import Frame, _Loan, array_at

Place = tuple["_native.Loan", int]


class LentFunction:
    """Stands for a callable in a config's text. Its name is the same in a later process, so a stream can resume."""

    SOURCE = "<given>"
    by_name: "weakref.WeakValueDictionary[str, LentFunction]" = weakref.WeakValueDictionary()

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        stem = getattr(function, "__qualname__", type(function).__qualname__)
        names = (f"{self.SOURCE}:{stem}#{number}" for number in itertools.count())
        self.name = next(name for name in names if self.by_name.setdefault(name, self) is self)

    @classmethod
    def of(cls, function: Callable[..., object]) -> "LentFunction":
        """A retry must get the same name, though a traceback keeps the first try's."""
        lent = [one for one in cls.by_name.values() if one.function == function]
        return lent[0] if lent else cls(function)


class _Declared(Layout):
    """Of a step's array. Its remedies are the step's keys."""

    def check(self, shape: tuple[int, ...], dtype: str, contiguous: bool) -> None:
        if shape != self.shape:
            raise InputError(f"the array's shape is {shape}, and the step declares {self.shape}; set its 'shape'")
        if dtype != str(self.dtype):
            raise InputError(
                f"the array holds {dtype}, and the step declares {self.dtype}; convert it, or set the step's 'dtype'"
            )
        if not contiguous:
            raise InputError("the array is not contiguous in C order; make it so, or assign it to frame.output")


class Output(_Loan):
    """Where a step's array goes."""

    _READ_ONLY = False

    def take(self, array: Any) -> None:
        if array is self:
            return
        layout = _Declared(self.shape, self.dtype)
        if (gpu := _dlpack.gpu_of(array)) is not None:
            if not self._on_gpu:
                raise InputError("the array is on a GPU; give the step 'memory: gpu', or copy it to the host")
            if gpu != self._gpu:
                raise InputError(f"the array is on cuda:{gpu}, and the step on {self.device}; make it there")
            array = _dlpack.capsule_of(array, _native.stream(self._held()))
            address = layout.address_in(array)
        else:
            array = _dlpack.on_host(array)
            layout.check(array.shape, str(array.dtype), True)
            if not self._on_gpu and not array.flags.c_contiguous:
                return np.copyto(self.numpy(), array)
            array = np.ascontiguousarray(array)
            address = array.ctypes.data
        if address != self._address:
            _native.fill_output(self._held(), address)


class StepFrame(Frame):
    """What a step's function is given. It and its arrays last until the function returns."""

    _output: Output | None = None

    @property
    def output(self) -> Output:
        """The memory for the step's array. Fill it and return it, and nothing is copied."""
        if self._output is None:
            raise InputError("this step makes no array; give it 'shape' or 'dtype'")
        return self._output

    def _mark_unfinished(self) -> None:
        pass


def _module_from(path: str) -> ModuleType:
    """Anew for each stream, and with the modules beside it in reach, as for a script."""
    spec = importlib.util.spec_from_file_location(f"framewire_step_{Path(path).stem}", path)
    if spec is None:
        raise InputError(f"'{path}' is no Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (folder := str(Path(path).resolve().parent)) not in sys.path:
        sys.path.append(folder)
    # Not through its loader, whose cache would miss an edit within the second.
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    return module


def _load(source: str, name: str) -> tuple[Any, dict[str, Any]]:
    """The function, and the names of its module."""
    if source == LentFunction.SOURCE:
        return LentFunction.by_name[f"{source}:{name}"].function, {}
    names = vars(_module_from(source) if source.endswith(".py") else importlib.import_module(source))
    if not callable(names.get(name)):
        raise InputError(f"'{source}' has no function '{name}'")
    return names[name], names


def _explained(error: BaseException) -> str:
    """One line, with the last place in the user's code."""
    places = [place for place in traceback.extract_tb(error.__traceback__) if not place.filename.startswith("<frozen")]
    places = [place for place in places if not place.filename.startswith(__file__.removesuffix("_step.py"))]
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return f"{text} ({places[-1].filename}, line {places[-1].lineno})" if places else text


def check(source: str, name: str) -> None:
    """Runs none of the user's code, which may take long or open devices."""
    try:
        if source.endswith(".py"):
            code = compile(Path(source).read_bytes(), source, "exec")
            if name not in code.co_names and ("*",) not in code.co_consts:
                raise InputError(f"'{source}' has no function '{name}'")
        elif source != LentFunction.SOURCE:
            package = source.partition(".")[0]
            if package not in sys.modules and importlib.util.find_spec(package) is None:
                raise InputError(f"No module named '{package}'; install it, or name its file as FILE.py:NAME")
    except Exception as error:
        raise InputError(_explained(error)) from None


def _as_declared(name: str, values: Any, dtype: np.dtype[Any]) -> Any:
    """A whole type takes only what it can hold."""
    if _dlpack.gpu_of(values) is not None:
        # PyTorch's way, or CuPy's.
        values = values.cpu() if hasattr(values, "cpu") else values.get()
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise InputError(f"'{name}' holds {given.dtype}, and must hold real numbers")
    if dtype.kind == "f":
        return given.astype(dtype, copy=False)
    if given.dtype.kind == "f" and not isinstance(values, np.ndarray):
        # As floats, a list's large whole numbers have been rounded.
        given = np.asarray(values, dtype=object)
    stored = None
    with suppress(OverflowError, ValueError), np.errstate(invalid="ignore"):
        stored = given.astype(dtype, copy=False)
    if stored is None or not np.array_equal(stored, given):
        raise InputError(f"'{name}' is declared as {dtype}, which cannot hold its values; declare another type")
    return stored


def _figure(name: str, value: Any, dtype: np.dtype[Any]) -> Any:
    stored = _as_declared(name, value, dtype)
    if stored.size != 1:
        raise InputError(f"the field '{name}' is one number, and has {stored.size}; declare it under 'columns'")
    return stored.item()


class Step:
    def __init__(self, source: str, name: str, figures: dict[str, str]) -> None:
        try:
            self._function, self._names = _load(source, name)
        except BaseException as error:
            raise InputError(_explained(error)) from None
        self._figures = {figure: np.dtype(f"{dtype[0]}8") for figure, dtype in figures.items()}
        self._labels: _native.Labels = ("", {}, {}, {})

    def take_labels(self, labels: "_native.Labels") -> None:
        self._labels = labels

    def call(
        self,
        stamp: "_native.Stamp",
        given: Place,
        given_columns: "_native.Columns | None",
        output: Place | None,
        columns: "_native.Columns | None",
    ) -> tuple[int, dict[str, Any]]:
        """Returns how many rows the table has, and the figures."""
        frame = StepFrame(*given, Layout.of(_native.loan_format(given[0])), stamp, self._labels, given_columns)
        if output is not None:
            frame._output = Output(*output, Layout.of(_native.loan_format(output[0])))
        try:
            result = self._function(frame)
            if frame._on_gpu:
                # The result may still be in the making on a stream that is no longer the current one.
                _native.await_work(given[0])
            return self._store(result, frame._output, columns or [])
        except BaseException as error:
            failure = f"frame {frame.id}: {_explained(error)}"
        finally:
            frame.release()
            frame._output = None
        raise StreamError(failure)

    def _store(self, result: object, output: Output | None, columns: "_native.Columns") -> tuple[int, dict[str, Any]]:
        parts = dict(result) if isinstance(result, Mapping) else {} if result is None else {"data": result}
        wanted = {*self._figures, *(name for name, _, _ in columns), *(["data"] if output else [])}
        if "data" in parts and output is None:
            raise InputError("the function returned an array, and the step declares none; give it 'dtype' or 'shape'")
        if parts.keys() != wanted:
            raise InputError(
                f"the function returned {sorted(map(str, parts)) or 'nothing'}, "
                f"and the step declares {sorted(wanted)}; "
                "return an array, or a dict with that as 'data' and each field and column"
            )
        if output is not None:
            output.take(parts["data"])
        figures = {name: _figure(name, parts[name], dtype) for name, dtype in self._figures.items()}
        lengths = {self._store_column(name, address, Layout.of(room), parts[name]) for name, address, room in columns}
        if len(lengths) > 1:
            raise InputError(f"the table's columns have {sorted(lengths)} rows; give them all as many")
        return max(lengths, default=0), figures

    @staticmethod
    def _store_column(name: str, address: int, room: Layout, values: Any) -> int:
        cells = np.atleast_1d(_as_declared(name, values, room.dtype))
        if len(cells) > room.shape[0]:
            raise InputError(f"the table has {len(cells)} rows, and 'max_rows' is {room.shape[0]}; raise that")
        if len(cells) > 0 and cells.shape[1:] != room.shape[1:]:
            raise InputError(
                f"each cell of '{name}' has the shape {cells.shape[1:]}, and is declared as {room.shape[1:]}"
            )
        if len(cells) > 0:
            array_at(address, room, None, False)[: len(cells)] = cells
        return len(cells)

    def close(self) -> None:
        """A file's module is replaced for the next stream, and the garbage collector can lose what its files hold."""
        for value in (sys.stdout, *self._names.values()):
            if isinstance(value, io.IOBase) and not value.closed:
                value.flush()
