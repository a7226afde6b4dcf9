"""Sources of candidates: a model's endpoint, a command, a recording, or an object of your own."""

from keyvet._propose.command import Command
from keyvet._propose.endpoint import Endpoint
from keyvet._propose.protocol import Proposer, ProposerError, Reply, Request
from keyvet._propose.recording import Recording
from keyvet._propose.session import Budget

__all__ = ["Budget", "Command", "Endpoint", "Proposer", "ProposerError", "Recording", "Reply", "Request"]
