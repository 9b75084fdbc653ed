"""Two asynchronous devices: `late` raises a fault in `download` too, and `later` only in `synchronize`."""

from rushlight.plugin import register
from rushlight_numpy import NumpyBackend


class Later(NumpyBackend):
    fault = None

    @classmethod
    def device_count(cls):
        return 2

    def host_view(self, storage):
        return None

    def copy_from_peer(self, storage, offset, peer, source, start, count):
        storage[offset : offset + count] = source[start : start + count]
        return True

    def prepare(self, call):
        at_once = super().prepare(call)

        def launch(*arguments):
            try:
                at_once(*arguments)
            except (IndexError, ZeroDivisionError) as fault:
                self.fault = self.fault or fault

        return at_once and launch

    def synchronize(self):
        fault, self.fault = self.fault, None
        if fault:
            raise fault


class Late(Later):
    def download(self, storage, offset, count):
        self.synchronize()
        return super().download(storage, offset, count)


register("late", Late)
register("later", Later)
