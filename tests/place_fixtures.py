"""Fixtures that give Places."""

import pytest

from tests.places import new_place


@pytest.fixture
def local(request):
    return new_place("local", request)


@pytest.fixture
def hdfs(request):
    return new_place("hdfs", request)


@pytest.fixture(params=["hdfs", "webhdfs"])
def remote(request):
    return new_place(request.param, request)


@pytest.fixture(params=["local", "hdfs", "webhdfs"])
def anywhere(request):
    return new_place(request.param, request)
