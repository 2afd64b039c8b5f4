import sys

from ood_engine.cli import main

sys.exit(main())
