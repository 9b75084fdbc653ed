"""Data sets of labelled images: folders, and the standard files of MNIST and CIFAR."""

import typing as _typing

from rushlight._base.exports import lazy_members as _lazy_members
from rushlight.vision.datasets.cifar import CIFAR10, CIFAR100
from rushlight.vision.datasets.fakedata import FakeData
from rushlight.vision.datasets.folder import DatasetFolder, ImageFolder
from rushlight.vision.datasets.mnist import KMNIST, MNIST, FashionMNIST
from rushlight.vision.datasets.vision import VisionDataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "KMNIST",
    "MNIST",
    "DatasetFolder",
    "FakeData",
    "FashionMNIST",
    "ImageFolder",
    "VisionDataset",
]

if not _typing.TYPE_CHECKING:
    __getattr__ = _lazy_members(
        __name__,
        """Caltech101 Caltech256 CelebA Cityscapes CocoCaptions CocoDetection DTD EMNIST EuroSAT Flowers102 Food101
        GTSRB ImageNet Imagenette LSUN Omniglot OxfordIIITPet QMNIST STL10 SVHN StanfordCars USPS VOCDetection
        VOCSegmentation""",
    )
