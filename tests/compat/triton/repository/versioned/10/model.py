from stamp import TritonPythonModel

__all__ = ["TritonPythonModel"]
