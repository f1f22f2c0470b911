"""`python -m merit_staging` runs the commands that need no training code."""

from merit_staging.cli import main

if __name__ == "__main__":
    main()
