"""`--dry-run`: check a command's arguments, and say what it would measure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from perfkit.comparison.build_names import code_title
from perfkit.details import Recipe
from perfkit.measuring import interpreters
from perfkit.measuring.plan import Side, spell_options
from perfkit.measuring.shards import Shard
from perfkit.privacy import redact


class Preview(Exception):
    """What would be measured. In a dry run, a function that measures raises this once it has made its plan."""

    def __init__(self, cases: pd.DataFrame, lines: Iterable[str | None]) -> None:
        self.cases = cases
        self.lines = [line for line in lines if line]


def preview_of(measure: Callable[[], object]) -> Preview:
    """Call `measure` as a dry run."""
    token = interpreters.DRY_RUN.set(True)
    try:
        measure()
    except Preview as preview:
        return preview
    finally:
        interpreters.DRY_RUN.reset(token)
    return Preview(cases_table([]), ["No row needs to be measured again."])


def is_dry_run() -> bool:
    return interpreters.DRY_RUN.get()


def cases_table(recipes: Sequence[Recipe], shard: str | None = None) -> pd.DataFrame:
    if shard:
        number, of = Shard.parse(shard)
        recipes = recipes[number - 1 :: of]
    return pd.DataFrame(
        {
            **recipe.case._asdict(),
            "batch_size": recipe.batch_size or "",
            "freezing": "on" if recipe.freezing else "",
            "backends": ",".join(recipe.backends),
        }
        for recipe in recipes
    )


def paired_preview(recipes: Sequence[Recipe], sides: Sequence[Side], note: str | None = None) -> Preview:
    lines = [f"{end}: {side_in_words(side)}" for end, side in zip(("Baseline", "Target"), sides, strict=True)]
    return Preview(cases_table(recipes), [*lines, note])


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
