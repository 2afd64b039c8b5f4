import random
import time
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from ood_engine.common.budget import MemoryBudget, group_by_bytes


def test_threads_share_the_budget_and_a_need_above_it_runs_alone():
    budget, holding, seen = MemoryBudget(100), [], []

    def work(need):
        with budget.hold(need):
            holding.append(need)
            seen.append(holding.copy())
            time.sleep(0.001)
            holding.remove(need)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, random.Random(0).choices([0, 10, 30, 60, 500], k=200)))
    assert all(sum(needs) <= 100 or sum(needs) == max(needs) == 500 for needs in seen)
    assert max(map(len, seen)) > 2


@given(st.lists(st.integers(0, 30)))
def test_groups_keep_the_order_and_the_limit(sizes):
    groups = list(group_by_bytes(sizes, int, 20))
    assert [size for group, _ in groups for size in group] == sizes
    assert all(total == sum(group) and (total <= 20 or len(group) == 1) for group, total in groups)
