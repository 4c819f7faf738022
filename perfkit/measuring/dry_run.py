"""`--dry-run`: check a command's arguments, and say what it would measure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from perfkit.comparison.build_names import code_title
from perfkit.details import Recipe
from perfkit.measuring import interpreters
from perfkit.measuring.plan import Side, spell_options
from perfkit.privacy import redact


class Preview(NamedTuple):
    cases: pd.DataFrame
    lines: list[str]


def cases_table(recipes: Iterable[Recipe]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            **recipe.case._asdict(),
            "batch_size": recipe.batch_size or "",
            "freezing": "on" if recipe.freezing else "",
            "backends": ",".join(recipe.backends),
        }
        for recipe in recipes
    )


def paired_preview(recipes: Iterable[Recipe], sides: Sequence[Side]) -> Preview:
    lines = [f"{end}: {side_in_words(side)}" for end, side in zip(("Baseline", "Target"), sides, strict=True)]
    return Preview(cases_table(recipes), lines)


def side_in_words(side: Side) -> str:
    """An interpreter that does not exist is an error."""
    if interpreters.is_requirement(side.python):
        build = f"{redact(side.python)}, installed with pip"
    else:
        build = interpreters.find(side.python).executable
    settings = [*side.env, *spell_options(side.options)]
    if code := code_title(side):
        build = f"{code}, in {build}"
    return f"{build}, with {', '.join(settings)}" if settings else build
