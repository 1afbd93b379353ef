"""python train.py hparams/FILE.yaml --data_folder DIR [--backend NAME] [--KEY VALUE ...]"""

import sys

from fgmm_plugin.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
