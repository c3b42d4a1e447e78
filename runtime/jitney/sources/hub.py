"""Download an `hf://` model into the Hugging Face cache. As a program, it prints the folder, or why there is none."""

import errno
import sys
from pathlib import Path

from huggingface_hub import constants, errors, snapshot_download

from jitney_spec.uri import Uri

# Popular repositories hold the same weights in up to ten forms, of which one is needed.
_OTHER_FRAMEWORKS = ["*.h5", "*.msgpack", "*.ot", "*.onnx", "*.tflite", "*.gguf", "onnx/*", "openvino/*", "coreml/*"]
_PICKLED_WEIGHTS = ["pytorch_model*.bin"]


def download(source: Uri) -> Path:
    def snapshot(ignored: list[str]) -> Path:
        return Path(snapshot_download(source.name, revision=source.revision, ignore_patterns=ignored))

    folder = snapshot(_OTHER_FRAMEWORKS + _PICKLED_WEIGHTS)
    return folder if any(folder.glob("*.safetensors")) else snapshot(_OTHER_FRAMEWORKS)


def explain(error: Exception, source: Uri) -> str:
    if isinstance(error, errors.GatedRepoError):
        return "the model is gated. Accept its terms on its page, and set HF_TOKEN."
    if isinstance(error, errors.RepositoryNotFoundError):
        return "there is no such model, or it is private. Check the name, or set HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"the model has no branch, tag or commit {source.revision!r}. Check it, or leave it out."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
        return f"cannot write to {constants.HF_HUB_CACHE} ({error.strerror}). Set HF_HOME to another folder."
    cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
    return (
        f"it is not in the cache, and {constants.ENDPOINT} did not give it ({cause}). "
        "Check the name and the network, or set HF_ENDPOINT to a mirror."
    )


if __name__ == "__main__":
    uri = Uri.parse(sys.argv[1])
    try:
        print(download(uri))
    except Exception as failure:
        print(explain(failure, uri))
        sys.exit(1)
