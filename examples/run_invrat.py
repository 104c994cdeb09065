"""Train an invariant rationalizer under Accelerate, with the flags of `invrat train`.

accelerate launch examples/run_invrat.py --train_file reviews.csv --env_column site --output_dir model
accelerate launch examples/run_invrat.py settings.yaml
"""

import sys

from invrat_hf.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
