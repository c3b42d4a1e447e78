from jitney.telemetry.redact import without

FRAME = '  File "model.py", line 3, in predict\n    return labels["private words here"]\n'


def test_quoted_and_long_pieces_of_the_payload_are_taken_out_and_the_rest_stays():
    payload = ("text/plain", b"ann said private words here")
    trace = f"{FRAME}KeyError: 'ann' is not in 'labels'\nValueError: cannot use private words here today"
    assert without(payload, trace) == (
        f"{FRAME}KeyError: '[request data]' is not in 'labels'\nValueError: cannot use[request data] today"
    )


def test_of_a_payload_too_large_to_search_nothing_quoted_is_shown():
    assert without(bytes(10**6) + b"ann", "KeyError: 'ann'") == "KeyError: '[request data]'"
