"""Work on a thread, with its results and errors back on the window's."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from napari.utils.notifications import notification_manager, show_error
from qtpy.QtCore import QCoreApplication, QObject, Qt, QTimer, Signal

from tomato_seg.napari_plugin.segmentation import Progress

_POLL_MS = 4
_GRACE_SECONDS = 0.04  # The window waits this long for a new job, so that one repaint shows the click and its result.


@contextmanager
def notifying() -> Iterator[None]:
    """Show an error as a notification: just its message if the input caused it, else with its traceback."""
    try:
        yield
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        show_error(f"ToMATo: {error}")
    except Exception as error:
        notification_manager.receive_error(type(error), error, error.__traceback__)


@dataclass(eq=False)
class _Job:
    work: Callable[[Progress], Any]
    deliver: Callable[[Any], None]
    share: float = 0.0
    is_cancelled: bool = False

    def report(self, share: float) -> None:
        if self.is_cancelled:
            raise CancelledError
        self.share = share


class Runner(QObject):
    """Runs one job at a time. Of the jobs that arrive meanwhile, only the newest is run.

    The thread never touches Qt: a timer looks in on it, so a window that closes during a job does no harm.
    """

    progressed = Signal(float)
    busy_changed = Signal(bool)
    _submitted = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1)
        self._running: tuple[_Job, Future] | None = None
        self._waiting: _Job | None = None
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._submitted.connect(self._begin, Qt.ConnectionType.QueuedConnection)  # After pending input, before a paint.
        QCoreApplication.instance().aboutToQuit.connect(self.cancel)  # Python would wait for the thread.

    @property
    def is_busy(self) -> bool:
        """Whether a result is still to come."""
        return self._waiting is not None or (self._running is not None and not self._running[0].is_cancelled)

    def submit(self, work: Callable[[Progress], Any], deliver: Callable[[Any], None]) -> None:
        """Run `work(progress)` on the thread, then `deliver` its result. After `cancel`, `progress` raises."""
        self._waiting = _Job(work, deliver)
        self._submitted.emit()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Drop all jobs. No result of theirs is delivered."""
        self._waiting = None
        if self._running:
            self._running[0].is_cancelled = True
        self.busy_changed.emit(False)

    def _begin(self) -> None:
        if future := self._start_next():
            wait([future], _GRACE_SECONDS)
            self._poll()

    def _start_next(self) -> Future | None:
        if self._running or not (job := self._waiting):
            return None
        self._running, self._waiting = (job, future := self._pool.submit(job.work, job.report)), None
        self._timer.start()
        return future

    def _poll(self) -> None:
        if self._running is None:
            self._timer.stop()
            return
        job, future = self._running
        if not future.done():
            self.progressed.emit(0.0 if job.is_cancelled else job.share)
            return
        self._running = None
        self._start_next()  # The thread works on while napari repaints.
        if not job.is_cancelled:
            with notifying():
                job.deliver(future.result())
        self.busy_changed.emit(self.is_busy)
