"""The Python SDK of dsec: sandboxes for training and evaluating AI agents."""

from ._arguments import DSecContainerRunArgs
from ._client import DSecClient, Job
from ._errors import DSecError
from ._images import Images
from ._records import FileInfo, ImageInfo, LayerInfo, Result, SandboxInfo, Usage
from ._sandbox import Sandbox
from ._sync import DSecSyncClient, SyncImages, SyncJob, SyncSandbox

__version__ = "0.1.0"

__all__ = [
    "DSecClient",
    "DSecContainerRunArgs",
    "DSecError",
    "DSecSyncClient",
    "FileInfo",
    "ImageInfo",
    "Images",
    "Job",
    "LayerInfo",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "SyncImages",
    "SyncJob",
    "SyncSandbox",
    "Usage",
]
