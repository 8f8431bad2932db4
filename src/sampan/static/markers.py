"""The op that a static program has where it differs from its clone for testing.

The executor resolves it before it compiles, so no pass or engine meets it.
"""

from sampan.runtime.op import define, each

# The first input in a program that trains, and the second in its clone for testing. `step` tells
# the updates of one optimizer's step from another's, and is 0 for what is no such update.
TRAIN_OR_TEST = define(
    "train_or_test",
    lambda train, test, step: train,
    lambda train, test, step: train.copy(),
    each(lambda grad, *_, step: grad),
)
