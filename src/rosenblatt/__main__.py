"""The `rosenblatt` process, which is also `python -m rosenblatt`."""

import gc


def run() -> None:
    # Imports create objects that live until exit. Garbage collection over them, during import and
    # again at exit, would take a fifth of a short command's time.
    gc.set_threshold(200_000)
    from rosenblatt.cli.main import main
    from rosenblatt.utils.files import unwind_on_sigterm

    try:
        with unwind_on_sigterm():
            main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
