"""Writes docs/compatibility.md. Run `python -m surface.document` in tests/."""

from surface.comparison import TESTS, other_signatures, present
from surface.names import MODULES, parameters, recorded

PAGE = TESTS.parent / "docs" / "compatibility.md"


def _table(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _listed(names, module):
    return ", ".join(f"`{name.removeprefix(f'{module}.')}`" for name in names)


def _coverage():
    rows = []
    for module in [*MODULES, None]:
        names = [name for name in recorded() if module in (None, name.rpartition(".")[0])]
        missing = [name for name in names if name not in present()]
        count = len(names) - len(missing)
        share = f"{count} of {len(names)}", f"{count / len(names):.0%}"
        rows.append(
            [f"`{module}`", *share, _listed(missing, module)] if module else ["All", *share, ""]
        )
    return _table(["Module", "Names", "Share", "Missing"], rows)


def _signatures():
    rows = []
    for name in other_signatures():
        theirs, ours = recorded()[name], parameters(present()[name])
        alone = ([p for p in a if p not in b] for a, b in ((theirs, ours), (ours, theirs)))
        rows.append([f"`{name}`", *(_listed(listed, "") for listed in alone)])
    return _table(["Name", "In Paddle alone", "In Sampan alone"], rows)


def page():
    """The text of the page, for today's code."""
    template = TESTS.joinpath("surface", "template.md").read_text()
    return template.format(coverage=_coverage(), signatures=_signatures())


if __name__ == "__main__":
    PAGE.write_text(page())
