"""report.html: what an audit or a hardening found, as one page for a person."""

from keyvet._write.report.page import REPORT, render_report

__all__ = ["REPORT", "render_report"]
