"""Two git revisions as the sides of a pair. Each is checked out and built as for a bisection."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perfkit.arguments import Location
from perfkit.bisection.builds import SHORT, Repository, Unbuildable
from perfkit.details import Recipe, Revision
from perfkit.errors import PerfkitError
from perfkit.measuring.plan import Side
from perfkit.privacy import redact
from perfkit.units import listed


class Revisions:
    """The commits that the names mean. With no `--target-rev`, the target is the working tree."""

    def __init__(
        self,
        repo: Location,
        baseline_rev: str | None,
        target_rev: str | None,
        build: str,
        build_timeout: float,
        files: Sequence[str],
    ) -> None:
        self.repository = repository = Repository(repo or _usual_folder(files), build, build_timeout)
        name = baseline_rev or repository.default_branch()
        named = repository.commit(name, "--baseline-rev")
        target = repository.commit(target_rev or "HEAD", "--target-rev")
        baseline = named if baseline_rev and target_rev else repository.merge_base(name, named, target)
        self.edits = {} if target_rev else repository.edits()

        baseline_title = _title(name, baseline)
        if baseline != named:
            baseline_title = f"the merge base with {name} ({baseline[:SHORT]})"
        target_title = _title(target_rev or repository.branch() or os.environ.get("GITHUB_HEAD_REF", ""), target)
        if any(self.edits.values()):
            target_title += " with uncommitted edits"
        shared = str(repository.top), repository.within, redact(build)
        self.baseline = Revision(baseline_title, baseline, False, *shared)
        self.target = Revision(target_title, target, any(self.edits.values()), *shared)

    @property
    def are_same(self) -> bool:
        """A new file changes nothing unless a tracked one does too."""
        return self.baseline.commit == self.target.commit and not any(self.edits.values())

    def built(self, sides: Sequence[Side], recipes: Sequence[Recipe]) -> tuple[Side, ...]:
        named = [_named_files(recipes, side) for side in sides]
        for file in sorted({file for own in named for file, _ in own}):
            self.repository.look_beside(file)
        found = []
        for side, revision, edits, own in zip(
            sides, (self.baseline, self.target), ({}, self.edits), named, strict=True
        ):
            try:
                checkout = self.repository.checkout(revision.commit, side, list(edits))
            except Unbuildable as error:
                raise PerfkitError(f"{revision.title} cannot be built: {error}. Check --build.") from None
            found.append(replace(self.repository.side_in(checkout, side), revision=self._in(checkout, revision, own)))
        return tuple(found)

    def _in(self, checkout: Path, revision: Revision, named: list[tuple[str, str]]) -> Revision:
        """A branch may change the files that were named too, so each side runs its own, where it has them."""
        top = self.repository.top
        files, lacking = {}, []
        for file, name in (item for item in named if Path(item[0]).is_relative_to(top)):
            copy = checkout / Path(file).relative_to(top)
            definition = rb"(?:def|class|import|as|,) +%b\b|^%b *[:=]|import \*" % (name.encode(), name.encode())
            if copy.is_file() and re.search(definition, copy.read_bytes(), re.MULTILINE):
                files[file] = str(copy)
            else:
                lacking.append(f"{copy.name}:{name}")
        remark = ""
        if lacking:
            remark = f"There is no {listed(lacking)} in {revision.title}, so only what that file imports is compared."
        here = checkout / Path.cwd().relative_to(top) if Path.cwd().is_relative_to(top) else Path.cwd()
        revision = replace(revision, checkout=str(checkout), working_folder=str(here if here.is_dir() else checkout))
        return replace(revision, files=files, packages=_packages(checkout), remark=remark)


def _named_files(recipes: Sequence[Recipe], side: Side) -> list[tuple[str, str]]:
    """The file and the name of each workload, backend and optimizer that is the user's own."""
    references = []
    for recipe in recipes:
        workload = {"file": recipe.file, "model": recipe.case.model} | side.workload
        references += [f"{workload['file']}:{workload['model']}", recipe.optimizer, *recipe.backends.values()]
    return sorted({found for reference in references for found in re.findall(r"(/.*\.py):(\w+)", reference)})


def _packages(checkout: Path) -> list[str]:
    markers = (path for depth in (1, 2, 3) for path in checkout.glob("*/" * depth + "__init__.py"))
    folders = [path.parent for path in markers if not (path.parent.parent / "__init__.py").exists()]
    others = re.compile(r"third.?party|vendor|tests?/|examples?/|^\.")
    return sorted({folder.name for folder in folders if not others.search(f"{folder.relative_to(checkout)}/")})


def _usual_folder(files: Sequence[str]) -> Path:
    """The top of the repository that holds the workload's file, or else the current folder."""
    starts = [*(Path(file).parent for file in files if file.endswith(".py")), Path.cwd()]
    folders = (folder for start in starts for folder in (start, *start.parents))
    return next((folder for folder in folders if (folder / ".git").exists()), Path.cwd())


def _title(name: str, commit: str) -> str:
    return f"commit {commit[:SHORT]}" if commit.startswith(name) or not name else f"{name} at {commit[:SHORT]}"
