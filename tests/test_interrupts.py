"""When an interrupt is held back, and when it is not."""

import signal

import pytest

from tsnn_lab.base._interrupts import deferred, immediate


def press():
    signal.raise_signal(signal.SIGINT)


def test_any_number_of_interrupts_wait_for_the_end_of_the_outermost_block():
    handler, reached = signal.getsignal(signal.SIGINT), []
    with pytest.raises(KeyboardInterrupt), deferred():
        with deferred():
            press()
            press()
        press()
        reached.append("the end")
    assert reached == ["the end"] and signal.getsignal(signal.SIGINT) is handler


def test_immediate_lets_through_a_new_interrupt_and_a_held_one():
    with deferred():
        with pytest.raises(KeyboardInterrupt), immediate():
            press()
        press()
        with pytest.raises(KeyboardInterrupt), immediate():
            pass
