"""`python -m sampan`: the same as the `sampan` command."""

from sampan_launcher import main

if __name__ == "__main__":
    main()
