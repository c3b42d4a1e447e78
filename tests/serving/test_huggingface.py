"""Real pretrained models, against the library called directly."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import InferenceClient

from jitney.sources.hub import download
from jitney_spec.uri import Uri

SENTIMENT = "hf://distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "hf://sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "What a fine film",
    "Dull.",
    "Naïve, 长 and odd 🎬",
    "It starts slowly, and then it stays slow, though the score is lovely. " * 12,
    "[sic] not JSON",
    "I would not say that I disliked it, but I did leave before the end.",
]


@cache
def folder(uri):
    return download(Uri.parse(uri))


@cache
def classified(text):
    return transformers.pipeline("text-classification", folder(SENTIMENT), device="cpu")(text, top_k=None)


@cache
def embedded():
    """Mean pooling and then unit length, as the model's card prescribes, for each text alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder(MINILM))
    model = transformers.AutoModel.from_pretrained(folder(MINILM))
    means = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in TEXTS]
    return torch.nn.functional.normalize(torch.stack(means)).detach().numpy()


def like(labels):
    return [{"label": label["label"], "score": pytest.approx(label["score"], abs=1e-4)} for label in labels]


@pytest.fixture(scope="module")
def sentiment(shared):
    return shared(SENTIMENT, batching={"maxBatchSize": 4})


@pytest.fixture(scope="module")
def onnx_cache(tmp_path_factory):
    """Only the exports move: the hub's own cache would follow XDG_CACHE_HOME too."""
    return {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")), "HF_HUB_CACHE": str(folder(MINILM).parents[2])}


def test_texts_get_the_pipelines_labels_alone_in_a_list_and_in_a_crowd(sentiment, query):
    sentiment.query = query
    expected = [like(classified(text)) for text in TEXTS]
    assert [sentiment.post(content=text).json() for text in TEXTS] == expected
    assert sentiment.post({"inputs": TEXTS}).json() == expected
    assert [future.result().json() for future in [sentiment.send(content=text) for text in TEXTS * 3]] == expected * 3


def test_the_hubs_own_client_works(sentiment):
    (best,) = InferenceClient(sentiment.predictions_url, token=False).text_classification(TEXTS[0], top_k=1)
    assert [{"label": best.label, "score": best.score}] == like(classified(TEXTS[0])[:1])


def test_a_text_past_the_limit_is_cut_only_on_request(sentiment):
    refused = sentiment.post({"inputs": "good " * 600})
    assert refused.status_code == 400
    assert "602 tokens, and the model takes 512" in refused.json()["message"]
    cut = sentiment.post({"inputs": "good " * 600, "parameters": {"truncate": True}})
    assert cut.json() == [like(classified("good " * 510))]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"content": b""}, "holds no text"),
        ({"content": b"\xff\xd8"}, "takes text, and got bytes"),
        ({"json": {"inputs": [1]}}, "takes text, and got int"),
        ({"json": {"text": "a"}}, "may have inputs and parameters"),
        ({"json": {"inputs": "a", "parameters": {"topk": 1}}}, "which has top_k, truncate"),
        ({"json": {"inputs": "a", "parameters": {"top_k": 0}}}, "top_k must be a whole number above 0"),
    ],
)
def test_a_wrong_request_gets_400_with_what_the_model_takes(sentiment, request_, message):
    reply = sentiment.post(**request_)
    assert reply.status_code == 400
    assert message in reply.json()["message"]


def test_a_hub_uri_needs_no_yaml_and_embeddings_follow_the_models_pooling(launch):
    server = launch(MINILM).ready()
    assert server.predictions_url.endswith("/predictions/all-MiniLM-L6-v2")
    assert np.array(server.post({"inputs": TEXTS}).json()) == pytest.approx(embedded(), abs=1e-5)
    assert np.array(server.post(content=TEXTS[0]).json()) == pytest.approx(embedded()[0], abs=1e-5)


def test_onnxruntime_gives_the_same_embeddings_from_one_export(serve, onnx_cache):
    for exports in (1, 0):
        server = serve(MINILM, env=onnx_cache, runtime={"engine": "onnxruntime", "workers": 1 + exports}).ready()
        assert np.array(server.post({"inputs": TEXTS}).json()) == pytest.approx(embedded(), abs=1e-5)
        assert server.log.count("Exporting") == exports
        server.stop()


def test_onnxruntime_in_int8_stays_close(serve, onnx_cache):
    server = serve(MINILM, env=onnx_cache, runtime={"engine": "onnxruntime", "precision": "int8"}).ready()
    cosines = (np.array(server.post({"inputs": TEXTS}).json()) * embedded()).sum(1)
    assert 0.95 < cosines.min() < 0.99999


def test_a_model_without_the_tasks_weights_is_refused(serve):
    assert "no weights for classifier" in serve(folder(MINILM), model={"task": "text-classification"}).failure()


def test_a_folder_without_its_tokenizer_is_refused(serve, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(folder(SENTIMENT) / name, tmp_path)
    assert "has no tokenizer" in serve(Path()).failure()
