"""File operations as data. Run as a script, it performs one for each line of input and prints the outcome."""

import ast
import errno
import fcntl
import mmap
import os
import stat
import sys


class Operator:
    def __init__(self, root):
        self.root = os.open(root, os.O_RDONLY)
        self.files = {}

    def perform(self, name, *arguments):
        try:
            return getattr(self, name)(*arguments)
        except OSError as error:
            return errno.errorcode[error.errno]
        except (KeyError, ValueError):
            return "not possible"

    def open(self, slot, path, flags):
        self.close(slot)
        self.files[slot] = os.open(path, flags | os.O_NONBLOCK, 0o666, dir_fd=self.root)
        if not stat.S_ISREG(os.fstat(self.files[slot]).st_mode):
            self.close(slot)

    def close(self, slot):
        if slot in self.files:
            os.close(self.files.pop(slot))

    def close_all(self):
        for slot in list(self.files):
            self.close(slot)

    def write(self, slot, data, times):
        return os.write(self.files[slot], data * times)

    def pwrite(self, slot, data, offset):
        return os.pwrite(self.files[slot], data, offset)

    def pread(self, slot, offset):
        return os.pread(self.files[slot], 300, offset)

    def ftruncate(self, slot, size):
        os.ftruncate(self.files[slot], size)

    def fsync(self, slot):
        os.fsync(self.files[slot])

    def fsize(self, slot):
        return os.fstat(self.files[slot]).st_size

    def map(self, slot, data):
        with mmap.mmap(self.files[slot], 0) as memory:
            memory[:1] = data[:1]
            memory.flush()
            return memory[:50]

    def save(self, path, data):
        self.open("whole", path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        self.write("whole", data, 1)
        self.close("whole")

    def load(self, path):
        self.open("whole", path, os.O_RDONLY)
        data = os.read(self.files["whole"], 1 << 20)
        self.close("whole")
        return len(data), data[:40], data[-40:]

    def lock(self):
        with open(__file__) as file:
            fcntl.flock(file, fcntl.LOCK_SH)

    def mkdir(self, path):
        os.mkdir(path, dir_fd=self.root)

    def mkfifo(self, path):
        os.mkfifo(path, dir_fd=self.root)

    def rmdir(self, path):
        os.rmdir(path, dir_fd=self.root)

    def unlink(self, path):
        os.unlink(path, dir_fd=self.root)

    def rename(self, old, new):
        os.rename(old, new, src_dir_fd=self.root, dst_dir_fd=self.root)

    def link(self, old, new):
        os.link(old, new, src_dir_fd=self.root, dst_dir_fd=self.root, follow_symlinks=False)

    def symlink(self, target, path):
        os.symlink(target, path, dir_fd=self.root)

    def chmod(self, path, mode):
        os.chmod(path, mode, dir_fd=self.root)

    def touch(self, path, time):
        os.utime(path, ns=(time, time), dir_fd=self.root, follow_symlinks=False)
        return os.lstat(path, dir_fd=self.root).st_mtime_ns

    def describe(self, path):
        status = os.lstat(path, dir_fd=self.root)
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(path, dir_fd=self.root)
        if not stat.S_ISDIR(status.st_mode):
            return status.st_mode, status.st_size, self.perform("load", path)
        folder = os.open(path, os.O_RDONLY, dir_fd=self.root)
        names = sorted(os.listdir(folder))
        os.close(folder)
        return status.st_mode, {name: self.perform("describe", f"{path}/{name}") for name in names}


if __name__ == "__main__":
    operator = Operator(sys.argv[1])
    for line in sys.stdin:
        print(ascii(operator.perform(*ast.literal_eval(line))), flush=True)
