"""The time spent in each function. A visit begins with a call, with a tail call, or by running on into the function."""

from typing import Final, final

from librt.vecs import append
from mypy_extensions import i64, mypyc_attr

from coralsim.profile.recording.sites import Function, Site
from coralsim.profile.recording.tracks import Track

# A program can link without ever returning, which must not cost unbounded memory.
MOST_FRAMES: Final = 200_000
# Of each function, that are kept one by one.
MOST_LISTED_CALLS: Final = 2000
# Calls beyond these limits count with their callers.
_DEEPEST_PATH: Final = 64
_MOST_PATHS: Final = 100_000


@final
class Path:
    """A function, as reached through one chain of callers."""

    def __init__(self, function: Function, depth: i64) -> None:
        self.function: Final = function
        self.depth: Final[i64] = depth
        self.callees: Final[dict[Function, Path]] = {}
        self.calls: i64 = 0
        self.cycles: i64 = 0


@final
@mypyc_attr(acyclic=True)
class Frame:
    """`depth` is the call stack's. A frame that was not called ends with the one below it."""

    def __init__(
        self, function: Function, path: Path | None, depth: i64, was_called: bool, cycle: i64, counted: i64
    ) -> None:
        self.function: Final = function
        self.path: Final = path
        self.depth: Final[i64] = depth
        self.was_called: Final = was_called
        self.cycle: Final[i64] = cycle
        self.counted: Final[i64] = counted


@final
class Visits:
    """A function's inclusive time runs while it has any frame, so recursion counts once."""

    def __init__(self) -> None:
        self._frames: Final[list[Frame]] = []
        self.track: Final = Track()
        self.root: Final = Path(Function("", -1), 0)
        self._paths: i64 = 0
        self._depth: i64 = 0
        # The present cycle, and how many the profile has counted by then.
        self._cycle: i64 = 0
        self._counted: i64 = 0

    def arrive(self, site: Site, depth: i64, flowed: bool, cycle: i64, counted: i64) -> bool:
        """The pc has come to `site`, `depth` calls deep. Return whether that is a new call of its function."""
        was_called = depth > self._depth
        self._depth, self._cycle, self._counted = depth, cycle, counted
        frames, function = self._frames, site.function
        if not frames:
            self._push(function, True)
            return True
        at_start = site.pc == function.start
        if was_called and len(frames) < MOST_FRAMES:
            self._push(function, True)
            return at_start
        while frames[-1].depth > depth:
            self._unwind(len(frames) - 1)
        if self._go_back_to(function, at_start):
            return False
        # A tail call keeps its caller's time running. Code that merely runs on into the next function does not.
        if (flowed or not at_start) and not frames[-1].was_called:
            self._unwind(len(frames) - 1)
        self._push(function, False)
        return at_start

    def finish(self, cycle: i64, counted: i64) -> None:
        self._cycle, self._counted = cycle, counted
        self._unwind(0)

    def _go_back_to(self, function: Function, at_start: bool) -> bool:
        """Unwind to the function's frame. Only a jump into its middle, as by longjmp, abandons calls."""
        index: i64 = len(self._frames) - 1
        while function.frames > 0:
            frame = self._frames[index]
            if frame.function is function:
                self._unwind(index + 1)
                return True
            if at_start and frame.was_called:
                break
            index -= 1
        return False

    def _push(self, function: Function, was_called: bool) -> None:
        function.frames += 1
        self._frames.append(
            Frame(function, self._path_to(function), self._depth, was_called, self._cycle, self._counted)
        )

    def _path_to(self, function: Function) -> Path | None:
        caller = self._frames[-1].path if self._frames else self.root
        if caller is None or caller.depth == _DEEPEST_PATH:
            return None
        path = caller.callees.get(function)
        if path is None and self._paths < _MOST_PATHS:
            self._paths += 1
            path = caller.callees[function] = Path(function, caller.depth + 1)
        return path

    def _note_call(self, frame: Frame) -> None:
        function, path, cycles = frame.function, frame.path, self._counted - frame.counted
        self.track.add(frame.cycle, self._cycle, function)
        if path is not None:
            path.calls += 1
            path.cycles += cycles
        if len(function.call_begins) < MOST_LISTED_CALLS:
            function.callers.append(self._frames[-1].function if self._frames else self.root.function)
            function.call_begins = append(function.call_begins, frame.cycle)
            function.call_cycles = append(function.call_cycles, cycles)

    def _unwind(self, height: i64) -> None:
        while len(self._frames) > height:
            frame = self._frames.pop()
            frame.function.frames -= 1
            if frame.function.frames == 0:
                frame.function.inclusive += self._counted - frame.counted
            if self._counted > frame.counted:
                self._note_call(frame)
