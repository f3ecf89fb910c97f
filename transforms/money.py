from decimal import Decimal


def amount(value):
    """Through text, because a float's binary value is not the price that was written."""
    return Decimal(str(value))
