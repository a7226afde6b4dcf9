"""report.html: what an audit or a hardening found, as one page for a person."""

from keyvet._reporting.html.page import render_report
from keyvet._reporting.templates import REPORT

__all__ = ["REPORT", "render_report"]
