"""A model file: with the identity for weights, each pixel's class is its brightest channel."""

from torch import nn


class Channels(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 1, bias=False)
