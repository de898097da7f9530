"""Every signal that ends a command becomes one `KeyboardInterrupt`, so that it cleans up."""

import signal
import sys
from types import FrameType

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
SOON_S = 0.001


def interrupt_once() -> list[int]:
    """Returns a list whose last is the signal that came."""
    received: list[int] = [signal.SIGINT]

    def interrupt(number: int, _frame: object) -> None:
        for kind in ENDING:
            signal.signal(kind, signal.SIG_IGN)  # a second one must not cut the clean-up short
        received.append(number)
        raise KeyboardInterrupt

    sys.unraisablehook = _on_unraisable
    for kind in ENDING:
        if kind is not signal.SIGHUP or signal.getsignal(kind) is not signal.SIG_IGN:  # nohup
            signal.signal(kind, interrupt)
    return received


def _on_unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception raised inside a finaliser, so an interrupt is raised anew."""
    if event.exc_type is not KeyboardInterrupt:
        return sys.__unraisablehook__(event)
    signal.signal(signal.SIGALRM, _on_alarm)
    signal.setitimer(signal.ITIMER_REAL, SOON_S)


def _on_alarm(_number: int, frame: FrameType | None) -> None:
    """On a busy machine it may ring within the hook, where it would be dropped for good."""
    if frame is None or frame.f_code not in (_on_unraisable.__code__, _on_alarm.__code__):
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, SOON_S)
