"""Models, operators and transforms for images."""

from sampan.vision import models, ops, transforms
from sampan.vision.models import *
from sampan.vision.transforms import *
