import logging

import pytest


@pytest.fixture
def their_warnings():
    """Collects what transformers logs as a warning. Its logger does not reach `caplog`."""
    found, logger, handler = [], logging.getLogger("transformers"), logging.Handler(logging.WARNING)
    handler.emit = lambda record: found.append(record.getMessage())
    logger.addHandler(handler)
    yield found
    logger.removeHandler(handler)
