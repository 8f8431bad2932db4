"""Models, operators and transforms for images."""

from sampan.vision import models, ops
from sampan.vision.models import *
