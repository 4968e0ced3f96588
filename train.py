"""python train.py --config=configs/NAME.py --data=DIR --workdir=DIR"""

import sys

from factsum_jax.__main__ import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    sys.exit(main())
