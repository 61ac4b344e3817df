import sys

from support import SITE_PACKAGES

sys.path.insert(0, str(SITE_PACKAGES))
