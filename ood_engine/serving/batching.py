"""Lets requests that wait together share one pass through the network."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from starlette.concurrency import run_in_threadpool

In = TypeVar("In")
Out = TypeVar("Out")


class Batcher(Generic[In, Out]):
    """Joins the inputs of waiting requests, and runs `work` on one such batch at a time.

    A long request goes to the back of the queue after every `turn` inputs, so that short requests
    need not wait for all of it.
    """

    def __init__(self, work: Callable[[list[In]], list[Out]], turn: int) -> None:
        self._work, self._turn = work, turn
        self._waiting: list[tuple[Sequence[In], asyncio.Future[list[Out]]]] = []
        self._running: asyncio.Task[None] | None = None

    async def __call__(self, inputs: Sequence[In]) -> list[Out]:
        results: list[Out] = []
        for start in range(0, len(inputs), self._turn):
            answer = asyncio.get_running_loop().create_future()
            self._waiting.append((inputs[start : start + self._turn], answer))
            if self._running is None or self._running.done():
                self._running = asyncio.create_task(self._drain())
            results += await asyncio.shield(answer)
        return results

    async def _drain(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting, []
            try:
                found = await run_in_threadpool(self._work, [x for part, _ in taken for x in part])
            except Exception as error:
                for _, answer in taken:
                    answer.set_exception(error)
                continue
            for part, answer in taken:
                answer.set_result(found[: len(part)])
                found = found[len(part) :]
