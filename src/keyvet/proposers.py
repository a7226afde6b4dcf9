"""Sources of candidates: a model's endpoint, a command, a recording, or an object of your own."""

from keyvet._core.errors import ProposerError
from keyvet._models.proposers.endpoint import Endpoint
from keyvet._models.proposers.local_command import Command
from keyvet._models.proposers.protocol import Proposer, Reply, Request
from keyvet._models.proposers.recording import Recording
from keyvet._models.proposers.session import Budget

__all__ = ["Budget", "Command", "Endpoint", "Proposer", "ProposerError", "Recording", "Reply", "Request"]
