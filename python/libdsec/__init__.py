"""The Python SDK of dsec: sandboxes for training and evaluating AI agents."""

from ._arguments import DSecContainerRunArgs, DSecFullVMRunArgs, DSecMicroVMRunArgs
from ._client import DSecClient, Job
from ._errors import DSecError
from ._fncall import DSecFnCallArgs, DSecFnCallCase, FnCallInfo, FnCallPool, FnCallResult, GpuInfo
from ._forward import Forward
from ._images import Images
from ._output import OutputStream
from ._process import Process
from ._pulls import RegistryCredentials
from ._records import (
    AuditEvent,
    BuildStep,
    CacheInfo,
    Check,
    Collected,
    Exit,
    FileInfo,
    FinalUsage,
    Finding,
    ImageDefaults,
    ImageInfo,
    LayerInfo,
    LeftOut,
    Machine,
    NetworkRefusal,
    Output,
    PackedName,
    ProcessInfo,
    PullProgress,
    Result,
    SandboxInfo,
    SteeringChange,
    Usage,
    Verdict,
)
from ._sandbox import Sandbox
from ._shell import Shell
from ._sync import (
    DSecSyncClient,
    SyncForward,
    SyncImages,
    SyncJob,
    SyncOutputStream,
    SyncProcess,
    SyncSandbox,
    SyncShell,
    SyncStreamedResponse,
    SyncWebSocket,
)
from ._web import Response, StreamedResponse
from ._websocket import WebSocket

__version__ = "0.1.0"

__all__ = [
    "AuditEvent",
    "BuildStep",
    "CacheInfo",
    "Check",
    "Collected",
    "DSecClient",
    "DSecContainerRunArgs",
    "DSecError",
    "DSecFnCallArgs",
    "DSecFnCallCase",
    "DSecFullVMRunArgs",
    "DSecMicroVMRunArgs",
    "DSecSyncClient",
    "Exit",
    "FileInfo",
    "FinalUsage",
    "Finding",
    "FnCallInfo",
    "FnCallPool",
    "FnCallResult",
    "Forward",
    "GpuInfo",
    "ImageDefaults",
    "ImageInfo",
    "Images",
    "Job",
    "LayerInfo",
    "LeftOut",
    "Machine",
    "NetworkRefusal",
    "Output",
    "OutputStream",
    "PackedName",
    "Process",
    "ProcessInfo",
    "PullProgress",
    "RegistryCredentials",
    "Response",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "Shell",
    "SteeringChange",
    "StreamedResponse",
    "SyncForward",
    "SyncImages",
    "SyncJob",
    "SyncOutputStream",
    "SyncProcess",
    "SyncSandbox",
    "SyncShell",
    "SyncStreamedResponse",
    "SyncWebSocket",
    "Usage",
    "Verdict",
    "WebSocket",
]
