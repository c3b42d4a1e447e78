"""Log to standard error, one plain line at a time."""

import logging


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{record.message}"


def configure() -> None:
    """Our own loggers only: the root logger is the model's to set up."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    for name, level in (("jitney", logging.INFO), ("uvicorn", logging.WARNING)):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
