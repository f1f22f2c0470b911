"""`python -m merit_training` is the `merit` command."""

from merit_training.cli import main

if __name__ == "__main__":
    main()
