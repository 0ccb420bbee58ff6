"""Runs the services of a compose file as sandboxes of one job. It needs the extra `compose`."""

from ._deployment import Deployment
from ._images import ImageCache, prepare_images
from ._reader import read_compose
from ._service import Service

__all__ = ["Deployment", "ImageCache", "Service", "prepare_images", "read_compose"]
