"""Runs inside: saves protected files without end, in the ways that editors do. Prints its progress."""

import os
import re
import sys
import time


def in_place(name, text):
    with open(name, "wb", buffering=0) as file:
        for line in text.splitlines(keepends=True):
            file.write(line)
            time.sleep(0.0005)


def by_rename(name, text):
    in_place(name + ".new", text)
    os.replace(name + ".new", name)


def synced(name, text):
    with open(name, "r+b") as file:
        file.truncate()
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def save_all(number):
    for save in (in_place, by_rename, synced):
        for name in sys.argv[2:]:
            with open(name, "rb") as file:
                text = file.read()
            save(name, re.sub(rb"round_\d+", b"round_%d" % number, text))


if __name__ == "__main__":
    for number in range(1, int(sys.argv[1]) + 1):
        try:
            save_all(number)
            print("saved", flush=True)
        except OSError as error:
            print(error.strerror, flush=True)
