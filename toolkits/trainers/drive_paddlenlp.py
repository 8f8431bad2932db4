"""paddlenlp 2.8.1: a tiny Llama is trained and saved. It cannot generate on Paddle 3.3.1."""

import aistudio_sdk.hub
import setuptools  # noqa: F401  (it supplies distutils, which no .pth file does for such a folder)
from language_models import Toolkit
from stages import stage

# Imported and never called here. The release that paddleformers needs has dropped it.
aistudio_sdk.hub.download = None

toolkit = Toolkit("paddlenlp")
toolkit.run_training()
stage("save_pretrained", toolkit.pretrained)
