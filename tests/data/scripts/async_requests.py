"""A loop that awaits."""

import asyncio, torch

w = torch.randn(8, 4)
served = []


async def serve():
    for request in range(30):
        await asyncio.sleep(0)
        served.append(torch.randn(4, 8) @ w)


asyncio.run(serve())
