"""The program `fairteach`."""

import atexit
import gc


def main() -> None:
    """Run the command line."""
    # Collecting garbage among the libraries' objects, on import and on exit, takes half a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from fairteach.cli import app

    app(prog_name="fairteach")


if __name__ == "__main__":
    main()
