import jax
import numpy as np
import pytest

import sgm_jax as sgm
from sgm_jax.geometry.icp import polar_correlation
from sgm_jax.synthetic.augmentation import random_rotation


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_turn_between_two_sightings_of_a_dense_retina_is_found(seed, mirrored):
    changes = sgm.Changes(distortion=0.01, swing=0.02, lost_tips=0.2)
    first, second, _ = sgm.altered_pair(sgm.vessel_network(300, seed), seed, changes)
    rotation = random_rotation(2, seed) * [1, -1 if mirrored else 1]
    second = second.mapped(lambda points: points @ rotation.T)
    curves = (
        sgm.pad_graph(sgm.normalised(g), sgm.Capacity(400, 500)).curves for g in (first, second)
    )
    turns, agreement = jax.jit(polar_correlation)(*curves, 1.0)
    np.testing.assert_allclose(turns.rotation[1 * mirrored], rotation, atol=0.12)
    assert agreement[1 * mirrored] > 1.3 * agreement[1 - mirrored]
