"""Folders of images, and the public datasets, which are downloaded on first use."""

from sampan.vision.datasets.cifar import Cifar10, Cifar100
from sampan.vision.datasets.flowers import Flowers
from sampan.vision.datasets.folder import DatasetFolder, ImageFolder
from sampan.vision.datasets.mnist import MNIST, FashionMNIST
from sampan.vision.datasets.voc2012 import VOC2012

__all__ = [
    "MNIST",
    "VOC2012",
    "Cifar10",
    "Cifar100",
    "DatasetFolder",
    "FashionMNIST",
    "Flowers",
    "ImageFolder",
]
