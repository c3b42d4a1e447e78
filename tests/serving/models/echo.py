"""A model that returns its item, and what it knows of the request."""


class Model:
    def preprocess(self, item, request):
        request.state.team = request.headers.get("X-Team")
        return item

    def predict(self, batch):
        return batch

    def postprocess(self, result, request):
        details = {"id": request.id, "parameters": request.parameters, "team": request.state["team"]}
        return {**(result if isinstance(result, dict) else {}), "request": details}
