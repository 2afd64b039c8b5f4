import asyncio
from concurrent.futures import ThreadPoolExecutor

from ood_engine.serving.batching import Batcher


def together(batcher, *requests):
    async def ask():
        return await asyncio.gather(*map(batcher, requests), return_exceptions=True)

    with ThreadPoolExecutor(1) as pool:  # Playwright may have a loop running in this thread
        return pool.submit(asyncio.run, ask()).result()


def test_requests_share_a_batch_and_a_long_one_takes_turns():
    batches = []
    batcher = Batcher(lambda letters: batches.append(letters) or [x.upper() for x in letters], 3)
    answers = together(batcher, "abcdefg", "x", "yz")
    assert ["".join(answer) for answer in answers] == ["ABCDEFG", "X", "YZ"]
    assert ["".join(batch) for batch in batches] == ["abcxyz", "def", "g"]


def test_a_failure_reaches_those_who_wait_and_no_later_request():
    batcher = Batcher(lambda numbers: [1 / number for number in numbers], 3)
    assert [type(answer) for answer in together(batcher, [0], [1])] == [ZeroDivisionError] * 2
    assert together(batcher, [2]) == [[0.5]]
