"""For an envelope, which hands it instances and not requests. It counts them in a metric declared beforehand."""


def handle(data, context):
    if data is None:
        return None
    context.metrics.get_metric("Instances").add_or_update(len(data), ["doubler"])
    return [2 * number for number in data]
