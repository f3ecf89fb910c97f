from money import amount


def main(content, options):
    envelope = content.value["envelope"]
    # An XML record arrives under the name of its element.
    order = envelope["instance"].get("order", envelope["instance"])
    order["quantity"] = int(order["quantity"])
    order["price"] = amount(order["price"])
    order["total"] = order["quantity"] * order["price"]
    envelope["instance"] = order
    return content
