import numpy as np
import pytest

from bimanual.tasks.stages import Stage
from bimanual.training.holds import RANGES, Paths, hold_bounds, standing_off


@pytest.mark.parametrize("pause", [0.6, 1.0, 2.0])
def test_in_any_pause_the_hands_let_go_before_they_reach_in_again(pause):
    times = 5 + pause * np.array([0.0, 0.3, 0.6, 1.0])
    paths = Paths(np.zeros((1, 4, 2, 7)), np.zeros((1, 4, 2, 20)), np.ones((1, 4, 2, 3)))
    leaving = standing_off(paths, Stage(1, 5, True, False), times, 1.0, pause)[0, :, 0, 0]
    arriving = standing_off(paths, Stage(5 + pause, 9, False, True), times, pause, 0.0)[0, :, 0, 0]
    assert leaving.tolist() == [0, 1, 1, 1] and arriving.tolist() == [1, 1, 1, 0]


def test_a_short_pause_limits_how_far_the_hand_turns_but_not_where_it_goes():
    def room(pause, name):
        low, high = hold_bounds(np.full(len(RANGES), 0.5), pause)
        return (high - low)[list(RANGES).index(name)]

    assert (room(1.0, "pitch"), room(1.0, "up"), room(2.0, "pitch")) == (0.25, 1, 1)
