"""Ends this process, wherever it is waiting, once another has died of an exception or has fallen silent."""

import atexit
import contextlib
import math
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
_GOODBYE = "goodbye"  # from worker 0, which may be the store's host. Any other news is a failure.
_LEFT = -(2**62)  # added to a worker's count of heartbeats when it ends


class Watch:
    """Silence is counted in polls, not by the clock, so that a job which is suspended as a whole loses nobody."""

    def __init__(self, store: Store, place: Place) -> None:
        self._store = PrefixStore(f"lockstep/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        self._place = place
        self.timeout = math.inf
        self._watched, self._beats = (place.rank + 1) % place.workers, 0
        self._worker_silence = self._store_silence = 0.0
        self._signed_off = self._ending = False
        self._stop, self._over = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()
        threading.Thread(target=self._guard_store, daemon=True).start()
        self._earlier_hook, sys.excepthook = sys.excepthook, self._fail
        atexit.register(self._tell, _GOODBYE if place.rank == 0 else "")

    def _add(self, key: str, amount: int) -> int:
        total = self._store.add(key, amount)
        self._store_silence = 0
        return total

    def _poll(self) -> None:
        with contextlib.suppress(DistError):  # the store's host was killed, which the next collective will find
            while not self._signed_off and not self._stop.wait(_POLL_SECONDS):
                self._add(f"beats/{self._place.rank}", 1)
                self._listen_to_next()
                if self._store.check(["news"]):
                    self._hear(self._store.get("news").decode())

    def _listen_to_next(self) -> None:
        """The workers form a ring, so that each has one to listen to however many there are."""
        beats = self._add(f"beats/{self._watched}", 0)
        self._worker_silence = self._worker_silence + _POLL_SECONDS if beats == self._beats else 0
        self._beats = beats
        if beats < 0:
            self._watched, self._beats = (self._watched + 1) % self._place.workers, 0
        elif self._worker_silence > self.timeout:
            self._store.compare_set("news", "", self._silence_of(f"worker {self._watched}"))
            for key in ("heard", "done"):  # on its behalf
                self._add(key, 1)

    def _guard_store(self) -> None:
        """A call to a store whose host is stopped or cut off never returns."""
        while not self._over.wait(_POLL_SECONDS):
            self._store_silence += _POLL_SECONDS
            if self._store_silence > self.timeout:
                by_agent = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
                self._say_why(self._silence_of("the torchrun where the workers meet" if by_agent else "worker 0"))
                os._exit(1)

    def _silence_of(self, who: str) -> str:
        return (
            f"{who} has given no sign of life for {self.timeout:g} s. Repeat the command to resume; if it was only "
            "busy, give Run a longer timeout=\n"
        )

    def _say_why(self, news: str) -> None:
        sys.stdout.flush()
        print(f"lockstep: worker {self._place.rank} stops, since {news}", end="", file=sys.stderr, flush=True)

    def _hear(self, news: str) -> None:
        failed = self._ending = news != _GOODBYE
        if failed:
            self._say_why(news)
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
        self._over.set()

    def _sign_off(self, wait: bool) -> None:
        """Leaving before the others have heard, or have done with the store, would give them errors of their own."""
        self._signed_off = True
        with contextlib.suppress(DistError):
            self._add(f"beats/{self._place.rank}", _LEFT)
            self._count("heard", wait)
            self._count("done", self._place.rank == 0)
        self._over.set()

    def _count(self, key: str, wait: bool) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        count = self._add(key, 1)
        while wait and count < self._place.workers and time.monotonic() < deadline:
            time.sleep(0.02)
            count = self._add(key, 0)
