"""A child process that commits until it is killed, and prints each count that it is promised."""

import sys

from photonqrc.store.writer import RunWriter, building_run
from tests.store.samples import append, make_counts, make_setup


def nth_block(number):
    return make_counts([number % 4], 1 + number % 7, seed=number, ordered=number % 2)


def write_forever(writer):
    while True:
        print(len(writer.blocks), flush=True)
        writer.log({"intent": len(writer.blocks)})
        append(writer, nth_block(len(writer.blocks)))


if __name__ == "__main__":
    job, path = sys.argv[1:]
    with RunWriter(path) if job == "append" else building_run(path, make_setup()) as writer:
        write_forever(writer)
