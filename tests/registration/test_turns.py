import numpy as np
import pytest
from sgm_jax.registration.turns import best_turns

import sgm_jax as sgm
from sgm_jax.synthetic.augmentation import random_rotation


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_turn_between_two_sightings_of_a_dense_retina_is_found(seed, mirrored):
    changes = sgm.Changes(distortion=0.01, swing=0.02, lost_tips=0.2)
    first, second, _ = sgm.altered_pair(sgm.vessel_network(300, seed), seed, changes)
    rotation = random_rotation(2, seed) * [1, -1 if mirrored else 1]
    second = second.mapped(lambda points: points @ rotation.T)
    turns = best_turns(sgm.normalised(first), sgm.normalised(second))
    np.testing.assert_allclose(turns[mirrored].pose.rotation, rotation, atol=0.12)
    assert turns[mirrored].agreement > 1.3 * turns[not mirrored].agreement
