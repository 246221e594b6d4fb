"""numpy's `.npz`: a zip of arrays. Nothing in it is ever unpickled."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nnimpl.files.checkpoint import (
    Array,
    Checkpoint,
    CheckpointError,
    Stored,
    checked_shape,
    quote,
    slices,
)
from nnimpl.numbers.dtypes import DTYPES

# The most that deflate can achieve.
MAX_COMPRESSION = 1032
_STEP = 2**22


def read(archive: zipfile.ZipFile, size: int) -> Checkpoint:
    members = archive.infolist()
    if sum(member.compress_size for member in members) > size:
        raise CheckpointError("the members of the zip claim more bytes than the file has")
    entries: dict[str, object] = {}
    for member in members:
        key = member.filename.removesuffix(".npy")
        if key == member.filename:
            raise CheckpointError(f"a zip of something other than arrays: it holds {quote(key)}")
        if key in entries:
            raise CheckpointError(f"duplicate key {quote(key)}")
        entries[key] = _stored(archive, member, f"array {quote(key)}")
    return Checkpoint(entries)


@contextmanager
def _unzipping(owner: str) -> Iterator[None]:
    """zipfile, zlib and numpy raise a dozen kinds of error between them for a damaged file."""
    try:
        yield
    except Exception as error:
        raise CheckpointError(f"{owner} is damaged: {quote(str(error))}") from None


def _stored(archive: zipfile.ZipFile, member: zipfile.ZipInfo, owner: str) -> Stored:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise CheckpointError(f"{owner} is compressed in a way that numpy never writes")
    with _unzipping(owner), archive.open(member) as file, warnings.catch_warnings(action="ignore"):
        formats = np.lib.format
        old = formats.read_magic(file) == (1, 0)
        reader = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
        declared, by_column, dtype = reader(file)
        start = file.tell()
    if dtype.hasobject:
        raise CheckpointError(f"{owner} is a pickle, and loading it could run code")
    if dtype.name not in DTYPES:
        raise CheckpointError(f"{owner} has the dtype {quote(dtype.str)}, which is not a number")
    shape = checked_shape(declared, owner)
    count = math.prod(shape)
    if (
        not start + count * dtype.itemsize
        == member.file_size
        <= MAX_COMPRESSION * member.compress_size
    ):
        raise CheckpointError(f"{owner} has the shape {list(shape)}, which does not fit its size")
    native = DTYPES[dtype.name]

    def in_file_order(size: int) -> Iterator[Array]:
        with _unzipping(owner), archive.open(member) as file:
            file.read(start)
            for done in range(0, count, size):
                data = np.empty(min(size, count - done) * dtype.itemsize, np.uint8)
                for part in slices(data, _STEP):
                    part.data[:] = file.read(part.size)
                values = data.view(native.numpy)
                yield values if dtype.isnative else values.byteswap(inplace=True)

    def transposed(size: int) -> Iterator[Array]:
        for whole in in_file_order(count or 1):
            yield from slices(whole.reshape(shape, order="F"), size)

    return Stored(native, shape, transposed if by_column else in_file_order)
