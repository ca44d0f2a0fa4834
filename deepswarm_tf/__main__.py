import sys

from deepswarm_tf.cli import main

sys.exit(main())
