"""The limits that the Newton solvers share."""

import numpy as np

MAX_NEWTON_STEPS = 50
STEP_LENGTHS = 0.5 ** np.arange(20)  # backtracking: halve a step until the loss does not rise
