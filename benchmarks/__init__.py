"""Every published figure. Run them on a quiet machine: `python -m benchmarks [NAME...]`."""

from typing import Any

SEED = 2027
"""No setting was chosen on this seed or those after it."""
Figures = dict[str, Any]
