"""One committer at a time in a table's folder."""

import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock

from dppspark.app.io.storage import Location
from dppspark.app.publish.tables.layout import WORK_FOLDER
from dppspark.app.runtime.failures import StoreError
from dppspark.app.runtime.progress import Stages

# A holder that cannot renew its lease gives it up well before any rival may take it.
RENEW_SECONDS, LAPSE_SECONDS, EXPIRE_SECONDS = 5.0, 40.0, 60.0


@contextmanager
def commit_lock(table: Location) -> Iterator[Callable[[], None]]:
    """Hold the table's lock, and give a function that raises if it has been lost.

    A local lock is the kernel's, and dies with its process.
    """
    work = table / WORK_FOLDER
    if folder := work.local:
        work.make_folder()
        with FileLock(folder / "lock"):
            yield lambda: None
    else:
        with Lease(work / "leases") as lease:
            yield lease.check


class Lease:
    """A lock that needs no atomic rename or create, only a listing that shows finished writes.

    Each contender writes a file of its own and then lists the folder, so of any two, at least one
    sees the other and stands back. The holder keeps its file fresh. A file's age is measured
    against the contender's own, so only the store's clock counts.
    """

    def __init__(self, folder: Location) -> None:
        self._file = folder / uuid.uuid4().hex
        self._released = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Lease:
        if not self._take():
            with Stages()("wait for another run's lock"):
                while not self._take():
                    time.sleep(random.uniform(0.2, 1) * RENEW_SECONDS)
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._keeper.join()
        self._withdraw()

    def check(self) -> None:
        if time.time() - self._renewed > LAPSE_SECONDS:
            raise StoreError(
                f"This run could not renew its lock in {self._file.parent} for "
                f"{LAPSE_SECONDS:g} s, so it stopped. No date is lost. Run it again."
            )

    def _take(self) -> bool:
        is_taken, self._renewed = False, time.time()
        try:
            self._file.touch()
            rivals = self._file.parent.times()
            now = rivals.pop(self._file.name)
            if all(now - renewed > EXPIRE_SECONDS for renewed in rivals.values()):
                for name in rivals:
                    (self._file.parent / name).delete()
                is_taken = True
        finally:
            if not is_taken:
                self._withdraw()
        return is_taken

    def _keep(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(Exception):  # the next beat tries again, unless the lease has lapsed
                start = time.time()
                self.check()
                self._file.touch()
                self.check()
                self._renewed = start

    def _withdraw(self) -> None:
        with suppress(Exception):  # a file that stays behind expires
            self._file.delete()
