"""A TCP proxy on loopback that can be cut, unplugged, or made to damage what it carries."""

import contextlib
import socket
import threading


def port_of(address):
    return int(address.rpartition(":")[2])


class Cable:
    def __init__(self, far_address, port=0):
        self.far_port = port_of(far_address)
        self.listener = socket.create_server(("127.0.0.1", port), backlog=128)
        self.address = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets = set()
        self.plugged = threading.Event()
        self.plugged.set()
        self.target = b""
        self.hits_left = 0
        threading.Thread(target=self.serve, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.plugged.set()
        self.cut()

    def cut(self):
        """Both ends learn at once that their connections are gone."""
        for connection in list(self.sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def unplug(self):
        """Nothing passes, and neither end is told."""
        self.plugged.clear()

    def plug(self):
        self.plugged.set()

    def damage(self, target, times):
        """Flips a bit of `target` the next so many times that it passes."""
        self.target, self.hits_left = target, times

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.join, args=(self.listener.accept()[0],), daemon=True).start()

    def join(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.far_port)) as far:
            self.sockets |= {near, far}
            back = threading.Thread(target=self.pump, args=(far, near), daemon=True)
            back.start()
            self.pump(near, far)
            back.join()
            self.sockets -= {near, far}

    def pass_on(self, data, _source, sink):
        sink.sendall(data)

    def pump(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                self.plugged.wait()
                if self.hits_left and self.target in data:
                    self.hits_left -= 1
                    data = data.replace(self.target, bytes([self.target[0] ^ 1]) + self.target[1:])
                self.pass_on(data, source, sink)
        self.plugged.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
