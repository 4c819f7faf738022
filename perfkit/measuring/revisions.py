"""Two git revisions as the sides of a pair. Each is checked out and built as for a bisection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perfkit.bisection.builds import SHORT, Repository, Unbuildable
from perfkit.details import Recipe, Revision
from perfkit.errors import PerfkitError
from perfkit.locations import workspace_root
from perfkit.measuring.plan import Side
from perfkit.options import RevisionOptions
from perfkit.privacy import redact
from perfkit.store import Store


class Revisions:
    """The commits that the options mean. With no `--target-rev`, the target is the working tree."""

    def __init__(self, opts: RevisionOptions, files: Sequence[str], store: Store) -> None:
        self.repository = repository = Repository(opts.repo or _usual_folder(files), opts.build, opts.build_timeout)
        self.store = store
        name = opts.baseline_rev or repository.default_branch()
        named = repository.commit(name, "--baseline-rev")
        target = repository.commit(opts.target_rev or "HEAD", "--target-rev")
        baseline = named if opts.baseline_rev and opts.target_rev else repository.merge_base(name, named, target)
        self.edits = [] if opts.target_rev else repository.edits(but_for=[store.path, workspace_root() / "reports"])

        baseline_title = _title(name, baseline)
        if baseline != named:
            baseline_title = f"the merge base with {name} ({baseline[:SHORT]})"
        target_title = _title(opts.target_rev or repository.branch(), target)
        if self.edits:
            target_title += " with uncommitted edits"
        shared = str(repository.top), repository.within, redact(opts.build)
        self.baseline = Revision(baseline_title, baseline, False, *shared)
        self.target = Revision(target_title, target, bool(self.edits), *shared)

    @property
    def are_same(self) -> bool:
        return self.baseline.commit == self.target.commit and not self.edits

    def built(self, sides: Sequence[Side], recipes: Sequence[Recipe]) -> tuple[Side, ...]:
        self._keep_store_out_of_git()
        files = {side.workload.get("file", recipe.file) for recipe in recipes for side in sides}
        for file in sorted(filter(None, files)):
            self.repository.look_beside(file)
        found = []
        for side, revision, edits in zip(sides, (self.baseline, self.target), ([], self.edits), strict=True):
            try:
                checkout = self.repository.checkout(revision.commit, side, edits)
            except Unbuildable as error:
                raise PerfkitError(f"{revision.title} cannot be built: {error}. Check --build.") from None
            names = {side.workload.get("file", one.file): side.workload.get("model", one.case.model) for one in recipes}
            own = {file: str(copy) for file, name in names.items() if (copy := self._copy_in(checkout, file, name))}
            found.append(replace(self.repository.side_in(checkout, side), revision=replace(revision, files=own)))
        return tuple(found)

    def _copy_in(self, checkout: Path, file: str, function: str) -> Path | None:
        """A branch may change the workload's own file, so each side runs its own, if it has that workload."""
        if not file or not Path(file).is_relative_to(self.repository.top):
            return None
        copy = checkout / Path(file).relative_to(self.repository.top)
        return copy if copy.is_file() and function.encode() in copy.read_bytes() else None

    def _keep_store_out_of_git(self) -> None:
        """A store that this run is about to make would otherwise show as a change to the user's tree."""
        if not self.store.path.exists() and self.store.path.resolve().is_relative_to(self.repository.top):
            self.store.path.mkdir(parents=True)
            (self.store.path / ".gitignore").write_text("*\n")


def _usual_folder(files: Sequence[str]) -> Path:
    """The top of the repository that holds the workload's file, or else the current folder."""
    starts = [*(Path(file).parent for file in files if file.endswith(".py")), Path.cwd()]
    folders = (folder for start in starts for folder in (start, *start.parents))
    return next((folder for folder in folders if (folder / ".git").exists()), Path.cwd())


def _title(name: str, commit: str) -> str:
    return f"commit {commit[:SHORT]}" if commit.startswith(name) or not name else f"{name} at {commit[:SHORT]}"
