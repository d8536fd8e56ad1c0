from tests.place_fixtures import *  # noqa: F403
