import os
import random

import pytest

from benchmarks import faults


@pytest.mark.parametrize(("embedded", "kinds"), [(True, 4), (False, 8)])
def test_each_fault_once_loses_nothing(embedded, kinds, tmp_path):
    if not (embedded or os.environ.get("L3_TEST_DATABASE_URL")):
        pytest.skip("L3_TEST_DATABASE_URL is unset; scripts/with-servers sets it")
    random.seed(0)
    came, found = faults.run(tmp_path, embedded, jobs=3 * kinds, faults=kinds)
    assert len(came.keys() | {"store full"}) == kinds
    assert {name: found[name] for name in faults.BROKEN} == dict.fromkeys(faults.BROKEN, 0)
    assert found["accepted"] == 3 * kinds
    assert found["taken up again"] > 0
