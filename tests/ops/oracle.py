"""The real paddlepaddle package, in a process of its own, since some inputs crash it."""

import contextlib
import inspect
import multiprocessing
import os
import warnings

from ops.case import evaluate


class PaddleError(Exception):
    """Its argument is the name of what Paddle raised, or "crash"."""


def _signature(paddle, name):
    parameters = inspect.signature(eval(f"paddle.{name}", {"paddle": paddle})).parameters
    return [(it.name, it.default) for it in parameters.values()]


def _serve(pipe):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    warnings.simplefilter("ignore")
    import paddle

    paddle.disable_signal_handler()  # it can deadlock after a crash
    pipe.send("ready")
    while True:
        kind, args = pipe.recv()
        try:
            pipe.send({"evaluate": evaluate, "signature": _signature}[kind](paddle, *args))
        except Exception as error:
            pipe.send(PaddleError(f"{type(error).__name__}: {str(error)[:300]}"))


class Oracle:
    def __init__(self):
        self._process = None

    def _start(self):
        # Importing Paddle takes seconds, and a run of the tests crashes it dozens of times.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["paddle"])
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._pipe.recv()

    def _answer(self, question):
        """None if the process dies or hangs."""
        with contextlib.suppress(EOFError, ConnectionError):
            self._pipe.send(question)
            if self._pipe.poll(20):
                return self._pipe.recv()
        self.close()
        return None

    def ask(self, kind, *args):
        """An earlier question may have corrupted Paddle's heap, so only a new process's crash
        counts."""
        answer = self._answer((kind, args)) if self._process else None
        if answer is None:
            self._start()
            answer = self._answer((kind, args))
        if answer is None:
            raise PaddleError("crash")
        if isinstance(answer, PaddleError):
            raise answer
        return answer

    def close(self):
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None
