"""Records the named families of cases. Run it with an interpreter that has real Paddle."""

import json
import sys

import harness
import paddle


def outcome(case):
    try:
        return harness.observe(paddle, case)
    except Exception as error:
        if "raises" not in harness.options(case):
            print(
                f"FAILED {case}\n    {type(error).__name__}: {' '.join(str(error).split())[:200]}"
            )
        return {"raises": type(error).__name__}


if __name__ == "__main__":
    for family in sys.argv[1:]:
        rows = [[case, outcome(case)] for case in harness.cases(family)]
        lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in rows]
        harness.results_path(family).write_text("".join(lines))
