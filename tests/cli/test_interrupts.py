import pytest

from monitor import cli


@pytest.mark.parametrize(
    ("cause", "outcome", "text"),
    [(KeyboardInterrupt(), SystemExit, "130"), (ValueError(), SystemError, "a kernel")],
)
def test_interrupt_in_a_kernel_exits_without_traceback(monkeypatch, cause, outcome, text):
    def raise_from_kernel(**_):
        raise SystemError("a kernel returned a result with an exception set") from cause

    monkeypatch.setattr(cli, "app", raise_from_kernel)
    with pytest.raises(outcome, match=text):
        cli.main()
