"""The forms that the arguments of the public functions take."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Location = str | os.PathLike[str] | None
Assignments = Mapping[str, Any] | Iterable[str] | str | None  # a dictionary, or NAME=VALUE texts
Values = str | int | Sequence[str | int] | None  # one value, a list of them, or comma-separated text
Lines = str | Sequence[str] | None  # code, as one text or as its lines
Cores = str | Sequence[int] | None  # "0-7", or their numbers
