"""The `preflight` command, in a process of its own."""

import gc


def run() -> None:
    # Nearly all that a check makes is needed until it ends, so looking for garbage is wasted, at exit most of all.
    gc.set_threshold(200_000)
    from preflight.cli import main

    try:
        main(prog_name="preflight")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
