"""Stream a small language model's tokens as they come.

jitney serve examples/streaming/model.yaml
curl -N -d 'The taxi stopped at' 'localhost:8080/predictions/writer?max_tokens=20'
"""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MOST_TOKENS = 256


class Model:
    example = "Once upon a time"

    def __init__(self, context):
        name = context.parameters["name"]
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.network = AutoModelForCausalLM.from_pretrained(name).to(context.device).eval()

    def preprocess(self, item, request):
        # The Open Inference Protocol brings a dict of tensors, and /predictions the text itself.
        prompt = item["text_input"].item().decode() if isinstance(item, dict) and "text_input" in item else item
        request.state.max_tokens = min(int(request.parameters.get("max_tokens", 32)), MOST_TOKENS)
        if not (isinstance(prompt, str) and prompt):
            raise ValueError("send some text to continue")
        return self.tokenizer(prompt, return_tensors="pt").input_ids[:, -MOST_TOKENS:]

    @torch.inference_mode()
    def stream(self, prompt, request):
        step, cache, unsent = prompt.to(self.network.device), None, []
        for _ in range(request.state.max_tokens):
            output = self.network(step, past_key_values=cache, use_cache=True)
            step, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
            if step.item() == self.tokenizer.eos_token_id:
                return
            unsent.append(step.item())
            if not (text := self.tokenizer.decode(unsent)).endswith("\ufffd"):  # A character can span tokens.
                unsent.clear()
                yield text
