"""Print what CelebA costs at a preset's size: `python -m fairteach.cost [PRESET]`."""

import sys

from fairteach.errors import InputError, MissingExtraError, require


def main(preset: str = "paper") -> None:
    """Print the estimate, or exit with what stands in its way."""
    try:
        require("pipeline", "`python -m fairteach.cost`")
        from fairteach.pipeline.cost import print_estimate

        print_estimate(preset)
    except (InputError, MissingExtraError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:2])
