"""Ends this process, wherever it is waiting, once another has died of an exception."""

import atexit
import contextlib
import os
import sys
import threading
import time
import traceback
from types import TracebackType

from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed import DistError

from lockstep.torch._launch import Place

_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 5
_GOODBYE = "goodbye"  # from worker 0, which may be the store's host. Any other news is a traceback.


class Watch:
    def __init__(self, store: Store, place: Place) -> None:
        self._store = PrefixStore(f"lockstep/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        self._place = place
        self._signed_off = self._ending = False
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()
        self._earlier_hook, sys.excepthook = sys.excepthook, self._fail
        atexit.register(self._tell, _GOODBYE if place.rank == 0 else "")

    def _poll(self) -> None:
        with contextlib.suppress(DistError):  # the store's host was killed, which the next collective will find
            while not self._signed_off and not self._stop.wait(_POLL_SECONDS):
                if self._store.check(["news"]):
                    self._hear(self._store.get("news").decode())

    def _hear(self, news: str) -> None:
        failed = self._ending = news != _GOODBYE
        if failed:
            sys.stdout.flush()
            print(f"lockstep: worker {self._place.rank} stops, since {news}", end="", file=sys.stderr, flush=True)
        self._sign_off(failed)
        if failed:
            os._exit(1)  # a collective that is under way would block an orderly exit

    def _fail(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if self._ending:  # this is only a collective that the others have left; the thread ends the process
            self._thread.join()
        self._earlier_hook(kind, error, trace)
        sys.stdout.flush()
        sys.stderr.flush()
        self._tell(f"worker {self._place.rank} failed:\n{''.join(traceback.format_exception(kind, error, trace))}")
        os._exit(1)

    def _tell(self, news: str) -> None:
        self._stop.set()
        self._thread.join()
        if not self._signed_off:
            with contextlib.suppress(DistError):
                if news:
                    self._store.compare_set("news", "", news)
                self._sign_off(bool(news))

    def _sign_off(self, wait: bool) -> None:
        """Leaving before the others have heard, or have done with the store, would give them errors of their own."""
        self._signed_off = True
        with contextlib.suppress(DistError):
            self._count("heard", wait)
            self._count("done", self._place.rank == 0)

    def _count(self, key: str, wait: bool) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        count = self._store.add(key, 1)
        while wait and count < self._place.workers and time.monotonic() < deadline:
            time.sleep(0.02)
            count = self._store.add(key, 0)
