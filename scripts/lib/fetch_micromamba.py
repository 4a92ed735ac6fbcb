"""Installs micromamba from conda-forge into the directory given, with py-rattler."""

import asyncio
import os
import sys

import rattler


async def main(prefix):
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=host)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(main(sys.argv[1]))
# The library's threads can crash an interpreter that is shutting down.
os._exit(0)
