"""Models, operators and transforms for images."""

from sampan.vision import models
from sampan.vision.models import *
