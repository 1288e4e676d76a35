import pytest

from rosenblatt.textbook.dispatch import use_backend


@pytest.fixture(params=["dual", "python", "compiled"], scope="class")  # Outside a class, this spans one test.
def loop_backend(request):
    """Run the test with the dual form, with the interpreted loops, and with the compiled loops."""
    with use_backend(request.param):
        yield
