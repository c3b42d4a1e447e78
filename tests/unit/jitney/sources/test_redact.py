from jitney.sources.redact import redact


def test_queries_passwords_and_keys_are_taken_out(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-long-secret\n")
    monkeypatch.setenv("AWS_REGION", "eu-central-1")
    said = "GET https://me:pw@host/a?sig=1&b=2 (/a?sig=1) with a-long-secret in eu-central-1. Why?"
    assert redact(said) == "GET https://host/a (/a) with $AWS_SECRET_ACCESS_KEY in eu-central-1. Why?"
