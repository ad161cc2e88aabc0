"""Runs models on a tensord daemon, with NumPy arrays in and out."""

from ._client import Client, Model, Port, Request
from ._errors import Busy, Denied, Error, Invalid, NotFound, TimedOut, Unreachable
from ._protocol import Class, Options, Outputs, Prediction

__all__ = [
    "Busy",
    "Class",
    "Client",
    "Denied",
    "Error",
    "Invalid",
    "Model",
    "NotFound",
    "Options",
    "Outputs",
    "Port",
    "Prediction",
    "Request",
    "TimedOut",
    "Unreachable",
]
