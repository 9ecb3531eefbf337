"""This module divides a job's spray into tank loads, and gives the product for each."""

from typing import NamedTuple

from weedsight.spraying.prescription import Prescription
from weedsight.spraying.settings import UNITS


class Loads(NamedTuple):
    """So many loads each hold this much `spray`, with this much `product` in it if a dose is given."""

    number: int
    spray: float
    product: float | None


def loads(prescription: Prescription, amount: float) -> list[Loads]:
    """Return the full loads of an `amount` of spray, and the rest. The highest rate carries the whole dose."""
    settings, tank = prescription.settings, prescription.settings.tank_size
    full, rest = divmod(amount, tank) if tank else (0, amount)
    spray_per_hectare, dose = float(prescription.rates.max()) * UNITS[settings.unit].per_hectare, settings.product_dose
    return [
        Loads(int(number), spray, spray / spray_per_hectare * dose.per_hectare if dose else None)
        for number, spray in ((full, tank), (1, rest))
        if number and spray
    ]
