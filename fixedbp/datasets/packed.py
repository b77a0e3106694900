"""Files that may be gzipped."""

import gzip
from pathlib import Path

from fixedbp import limits
from fixedbp.errors import parsing
from fixedbp.files import check_file

_CHUNK = 1 << 24


def read_bytes(path: Path) -> bytes:
    check_file(path)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with parsing("gzip file"), gzip.open(path) as stream:
        # Measure before keeping anything: a small file can unpack to any size.
        while stream.read(_CHUNK):
            limits.FILE_BYTES.check(stream.tell())
        stream.seek(0)
        return stream.read()
