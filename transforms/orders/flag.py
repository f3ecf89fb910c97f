def main(content, options):
    if content.value["envelope"]["instance"]["total"] >= options["largeFrom"]:
        content.context.collections.append("large-order")
    return content
