"""report.html: what an audit or a hardening found, as one page for a person."""

from keyvet._reporting.html.page import REPORT, render_report

__all__ = ["REPORT", "render_report"]
