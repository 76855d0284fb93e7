"""`python -m train.sgm`: train SGM-net or one of its baselines."""

import sys

from sgm_jax.cli.main import main

if __name__ == "__main__":
    sys.argv[1:1] = ["train", "graphs"]
    main()
