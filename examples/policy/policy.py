"""The reference: what the policy decides for a vendor. The first rule that matches wins."""

from decimal import Decimal
from typing import Any

EMBARGOED = ("KP", "IR", "SY")


def risk(vendor: dict[str, Any]) -> Decimal:
    return Decimal(vendor["riskScore"])


def turns_on_risk(vendor: dict[str, Any]) -> bool:
    return not vendor["sanctionsHit"] and vendor["registeredCountry"] not in EMBARGOED


def decide(vendor: dict[str, Any]) -> str:
    if vendor["sanctionsHit"]:
        return "reject"
    if vendor["registeredCountry"] in EMBARGOED:
        return "reject"
    if risk(vendor) >= 70:
        return "manual-review"
    if vendor["handlesPersonalData"] and risk(vendor) >= 40:
        return "manual-review"
    return "clear"
