"""Hold a sleeping model's requests, bring a pod back, and hand them over.

It runs in every replica of the operator. It reads only as much of a connection as tells a health check from a request,
and then passes bytes, so its memory does not depend on the size of a request, and it needs no model's schema.
"""
