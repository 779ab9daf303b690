import sys
from pathlib import Path

# Not through PYTHONPATH, which the jobs would inherit.
sys.path[0] = str(Path(__file__).resolve().parents[1])

from gpu_check.main import main  # noqa: E402

sys.exit(main())
