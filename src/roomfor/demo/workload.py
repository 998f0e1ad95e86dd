"""The demo's Ray job. Run as a script: it does each step named on its input, and then prints "done"."""

import sys
import time
from typing import Any

import ray


class Embedder:
    def ready(self) -> bool:
        return True


def work() -> None:
    time.sleep(2)


def main() -> None:
    ray.init(log_to_driver=False)
    actor, task = ray.remote(Embedder), ray.remote(work)
    held: dict[str, Any] = {}
    for step in map(str.strip, sys.stdin):
        if step == "submit":
            held["embedders"] = [actor.options(num_cpus=3, num_gpus=1).remote() for _ in range(2)]
            held["pretrain"] = task.options(name="pretrain", num_gpus=8).remote()
        elif step == "submit more":
            ray.get([embedder.ready.remote() for embedder in held["embedders"]])
            held["finetune"] = task.options(name="finetune", num_gpus=2).remote()
        elif step == "make room":
            ray.kill(held["embedders"].pop())
            ray.get(held["finetune"])
        elif step == "finish":
            ray.kill(held["embedders"].pop())
            ray.cancel(held["pretrain"])
            held.clear()
        print("done", flush=True)


if __name__ == "__main__":
    main()
