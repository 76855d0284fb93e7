"""`python -m train.mesh`: train the mesh matcher."""

import sys

from sgm_jax.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["train", "meshes"]
    main()
