"""Resolves inputs to files, and names each file."""

import fnmatch
import glob
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mapfold.common.errors import BadCall, BadInput, NoInput
from mapfold.common.urls import is_url
from mapfold.inputs.input_file import build_unreadable_error
from mapfold.inputs.path_policy import PathPolicy, is_under
from mapfold.storage import get_storage
from mapfold.storage.local import list_entries
from mapfold.storage.object_store import list_objects, to_file_status
from mapfold.storage.protocol import FileStatus

SKIPPED_NAME_PATTERN = re.compile(
    r"\..*|_SUCCESS|_temporary|_(common_)?metadata|_(committed|started)_.*|.*\.(tmp|part|_COPYING_)|.*_\$folder\$",
    re.DOTALL,
)
"""Hidden files, incomplete files, and what Hadoop and Spark leave beside their data."""

WILDCARD_PATTERN = re.compile(r"[*?\[]")


class ListedFile(NamedTuple):
    name: str
    """The path from `root`, or else from the deepest directory that contains every input."""
    path: str
    role: str


@dataclass
class Listing:
    files: list[ListedFile] = field(default_factory=list)
    skipped_count: int = 0
    """A skipped directory counts once."""
    statuses: dict[str, FileStatus] = field(default_factory=dict)
    """Those that the listing has given, by path."""


def list_files(
    inputs: Mapping[str, Sequence[str]],
    path_policy: PathPolicy,
    output_directories: Sequence[Path] = (),
    exclude_patterns: Sequence[str] = (),
    root: str | None = None,
) -> Listing:
    """List the files of each location of `inputs`, whose keys are the roles."""
    listing, roots, paths = Listing(), [], dict[tuple[str, str], str]()
    resolved_outputs = [get_storage(directory).resolve_path(directory) for directory in output_directories]
    for role, locations in inputs.items():
        for location in locations:
            search = _Search(location, path_policy, resolved_outputs, exclude_patterns)
            matches = list(search.iter_files())
            if not matches and not (search.skipped_count and search.is_single_file):
                raise NoInput(
                    f"No file matches {location} ({search.skipped_count:,} skipped or excluded). "
                    f"Check the path; a relative one starts from {os.getcwd()}."
                )
            roots.append(search.root)
            listing.statuses |= search.statuses
            listing.skipped_count += search.skipped_count
            for path, resolved_path in matches:
                paths.setdefault((resolved_path, role), path)
    if root:
        roots = [root if is_url(root) else os.path.abspath(os.path.expanduser(root))]
    prefix = os.path.join(os.path.commonpath(list(map(_to_posix_path, roots))), "") if roots else ""
    paths_by_name: dict[str, str] = {}
    for (_, role), path in paths.items():
        if not _to_posix_path(path).startswith(prefix):
            raise BadCall(f"{path} is not under `root` ({root}). Set `root` to a directory that has every input.")
        name = _escape_name(_to_posix_path(path).removeprefix(prefix))
        if paths_by_name.setdefault(name, path) != path:
            raise BadInput(f"Two files would be named {name}, because a name is not valid UTF-8. Rename one.")
        listing.files.append(ListedFile(name, path, role))
    return listing


def read_lines(location: str, encoding: str, path_policy: PathPolicy) -> Sequence[str]:
    """Read a small file that a parameter names, such as a list of stop words."""
    try:
        files = list_files({"": [location]}, path_policy).files
    except NoInput as error:  # a scheduled run would take that for an empty inbox
        raise BadInput(str(error)) from None
    if len(files) > 1:
        raise BadCall(f"{location} must name one file, and matches {len(files)}.")
    try:
        text = get_storage(files[0].path).read_bytes(files[0].path).decode(encoding)
    except UnicodeError:
        raise BadInput(f"{location} is not valid {encoding}. Save it in the same `encoding` as the input.") from None
    return re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))


def get_glob_root(location: str) -> str:
    """Return `location` if it is not a glob, or else its directory before the first wildcard."""
    path = os.path.expanduser(location)
    wildcard = WILDCARD_PATTERN.search(path)
    if wildcard is None or get_storage(path).exists(path):
        return path
    return path[: path.rfind(os.sep, 0, wildcard.start()) + 1]


class _Search:
    """The search for the files of one location. It yields each file's path and its resolved path."""

    def __init__(
        self, location: str, path_policy: PathPolicy, output_directories: Sequence[str], exclude_patterns: Sequence[str]
    ) -> None:
        self._location, self._path_policy, self._storage = location, path_policy, get_storage(location)
        glob_root = get_glob_root(location)
        resolved_root = self._storage.resolve_path(glob_root)
        # Checked before the search too, so that an error does not reveal which paths exist.
        path_policy.check(location, resolved_root)
        self._pattern = os.path.expanduser(location)[len(glob_root) :].strip("/")
        # Removing `link/..` textually would name another file than the operating system does.
        is_resolved = is_url(location) or ".." in Path(glob_root).parts
        self._top = resolved_root if is_resolved else os.path.abspath(glob_root)
        self.is_single_file = not self._pattern and self._storage.is_file(self._top)
        self.root = os.path.dirname(self._top) if self.is_single_file else self._top
        self.skipped_count, self.statuses = 0, dict[str, FileStatus]()
        self._output_directories = [path for path in output_directories if not is_under(resolved_root, [path])]
        self._exclude_spec = None
        if exclude_patterns:
            from pathspec import GitIgnoreSpec

            self._exclude_spec = GitIgnoreSpec.from_lines(exclude_patterns)

    def iter_files(self) -> Iterator[tuple[str, str]]:
        try:
            if self.is_single_file:
                if not self._should_skip(self._top, is_directory=False, is_named=True):
                    yield self._top, self._storage.resolve_path(self._top)
            elif is_url(self._location):
                yield from self._iter_objects()
            elif self._exists(self._top):
                for path in self._expand_glob(self._top, self._pattern.split("/") if self._pattern else [], ()):
                    if not is_under(resolved_path := os.path.realpath(path), self._output_directories):
                        yield from self._walk(path, resolved_path, ())
        except PermissionError as error:
            raise build_unreadable_error(error.filename or self._location, error) from None

    def _should_skip(self, path: str, is_directory: bool, is_named: bool = False) -> bool:
        """Apply `exclude`, and `SKIPPED_NAME_PATTERN` unless the location `is_named` this path explicitly."""
        is_skipped = not is_named and bool(SKIPPED_NAME_PATTERN.fullmatch(os.path.basename(path)))
        if self._exclude_spec and not is_skipped:
            is_skipped = self._exclude_spec.match_file(path[len(self.root) :].lstrip("/") + "/" * is_directory)
        self.skipped_count += is_skipped
        return is_skipped

    def _iter_objects(self) -> Iterator[tuple[str, str]]:
        globs = (self._pattern, f"{self._pattern}/**") if self._pattern else ("**",)
        regex = re.compile("|".join(glob.translate(text, recursive=True, include_hidden=True) for text in globs))
        for name in filter(regex.match, infos := list_objects(self.root)):
            url = f"{self.root}/{name}"
            if any(map(SKIPPED_NAME_PATTERN.fullmatch, name.split("/")[:-1])):
                self.skipped_count += 1
            elif not self._should_skip(url, is_directory=False) and not is_under(url, self._output_directories):
                self._path_policy.check(self._location, url)
                if url.startswith("s3://"):
                    self.statuses[url] = to_file_status(infos[name])
                yield url, url

    def _expand_glob(self, path: str, parts: Sequence[str], ancestors: tuple[str, ...]) -> Iterator[str]:
        """Expand like `glob.glob`, which however ignores broken links and directories that cannot be listed."""
        if not parts or parts == ["**"]:
            yield os.path.normpath(path)
            return
        resolved_path, part = os.path.realpath(path), parts[0]
        if not self._is_directory(path) or resolved_path in ancestors:
            return
        if part == "**":
            yield from self._expand_glob(path, parts[1:], ())
            for entry in list_entries(path):
                is_candidate = entry.is_dir() or entry.is_symlink()
                if is_candidate and not self._should_skip(entry.path, is_directory=True):
                    yield from self._expand_glob(entry.path, parts, (*ancestors, resolved_path))
            return
        if WILDCARD_PATTERN.search(part):
            children = [entry.path for entry in list_entries(path) if fnmatch.fnmatchcase(entry.name, part)]
        else:
            children = list(filter(self._exists, [os.path.join(path, part)]))
        is_named = bool(SKIPPED_NAME_PATTERN.fullmatch(part))  # `*.part` requests the files that `*` skips
        for child in children:
            if not self._should_skip(child, os.path.isdir(child), is_named):
                yield from self._expand_glob(child, parts[1:], ())

    def _walk(self, path: str, resolved_path: str, ancestors: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        self._path_policy.check(self._location, resolved_path)
        if not self._is_directory(path):
            if not os.path.isfile(path):
                raise BadInput(f"{path} is a pipe or a device. Save its contents as a file, or omit it with `exclude`.")
            yield path, resolved_path
        elif resolved_path not in ancestors:
            for entry in list_entries(path):
                target = os.path.realpath(entry.path) if entry.is_symlink() else os.path.join(resolved_path, entry.name)
                if target in self._output_directories or self._should_skip(entry.path, entry.is_dir()):
                    continue
                if entry.is_file(follow_symlinks=False):  # known from the listing, which saves a system call
                    self._path_policy.check(self._location, target)
                    yield entry.path, target
                else:
                    yield from self._walk(entry.path, target, (*ancestors, resolved_path))

    def _is_directory(self, path: str) -> bool:
        try:
            return stat.S_ISDIR(os.stat(path).st_mode)
        except PermissionError:
            raise
        except OSError:
            raise BadInput(f"{path} is a broken link. Repair it, or omit it with `exclude`.") from None

    def _exists(self, path: str) -> bool:
        """Like `os.path.lexists`, but raise PermissionError."""
        try:
            os.lstat(path)
        except FileNotFoundError, NotADirectoryError:
            return False
        return True


def _to_posix_path(location: str) -> str:
    """Convert a URL to a path whose first directory is its scheme."""
    return "/" + re.sub("://+", "/", location, count=1) if is_url(location) else location


def _escape_name(name: str) -> str:
    """If `name` is not UTF-8, write its invalid bytes and its backslashes as `\\xNN`."""
    if name.isascii() or not re.search("[\udc80-\udcff]", name):
        return name
    return os.fsencode(name).replace(b"\\", rb"\x5c").decode(errors="backslashreplace")
