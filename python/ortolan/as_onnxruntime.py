"""Import this first, and `import onnxruntime` gives Ortolan, in this process and in those that it starts."""

import _ortolan_redirect

_ortolan_redirect.install()
